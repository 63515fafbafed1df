"""Decisions as values. No I/O, no clock, no global randomness."""
