"""The pending pods, and when each is tried again."""
