"""`berth rebalance`."""
