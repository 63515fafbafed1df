"""From `--config`, `--plugin` and `--scheduler-name` to what the engine and the service run."""

from scheduler.policy.assembly import load_policy, policy_of
from scheduler.policy.policy import Connection, Election, Policy

__all__ = ["Connection", "Election", "Policy", "load_policy", "policy_of"]
