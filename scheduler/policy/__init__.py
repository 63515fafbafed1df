"""From --config and --plugin to the profiles that the engine runs."""
