"""What a leader writes: binds first, then evictions, then conditions, and events last."""
