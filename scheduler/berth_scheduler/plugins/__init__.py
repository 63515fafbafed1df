"""One module for each built-in plugin."""
