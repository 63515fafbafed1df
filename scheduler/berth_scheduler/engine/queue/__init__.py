"""The waiting jobs, and when each is tried again."""
