"""Typed slices of API objects."""
