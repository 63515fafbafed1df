"""Berth's plugin API."""
