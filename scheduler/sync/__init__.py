"""Keeps a cluster state equal to the API server's."""
