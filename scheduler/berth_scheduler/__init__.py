"""The scheduler: everything between the API server and a decision."""
