"""The plugin contract, and what turns plugins into a profile."""
