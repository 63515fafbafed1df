"""The choice of lower-priority pods to evict."""
