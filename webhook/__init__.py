"""The validating admission webhook and its checks."""
