"""A seeded run of faults against two replicas on a nearly full cluster."""
