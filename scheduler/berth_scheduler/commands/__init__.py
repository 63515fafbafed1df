"""The commands that ask the engine. Each has a `run` that needs no command line."""
