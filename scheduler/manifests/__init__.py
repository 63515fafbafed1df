"""From files to API objects, as the API server and its controllers would make them."""
