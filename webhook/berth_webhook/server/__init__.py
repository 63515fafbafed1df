"""`berth webhook`: answers admission reviews."""
