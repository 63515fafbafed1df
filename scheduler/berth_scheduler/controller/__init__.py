"""Low-rate upkeep with kopf: certificates and PodGroup status."""
