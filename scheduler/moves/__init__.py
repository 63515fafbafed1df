"""Carries out, on the live cluster, the moves and binds that a user asks for."""
