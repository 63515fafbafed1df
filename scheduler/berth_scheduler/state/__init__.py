"""The cluster as columns, and trials over it."""
