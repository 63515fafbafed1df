"""Kubernetes' other parts, with no I/O: admission, controllers and the kubelet."""
