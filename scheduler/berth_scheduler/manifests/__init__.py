"""From the text of YAML and JSON files to API objects, with the line of each field."""
