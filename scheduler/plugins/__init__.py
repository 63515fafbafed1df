"""The plugin contract, and one module for each built-in plugin."""
