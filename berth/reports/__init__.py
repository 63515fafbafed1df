"""Simulations and explanations, as people read them."""
