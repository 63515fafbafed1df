"""`berth drain-plan`."""
