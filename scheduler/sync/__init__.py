"""List and watch, into the cluster's state."""

from scheduler.sync.mirror import Mirror, load

__all__ = ["Mirror", "load"]
