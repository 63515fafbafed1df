"""`berth explain`."""
