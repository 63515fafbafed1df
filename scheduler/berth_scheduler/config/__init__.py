"""From `--config`, `--plugin` and `--scheduler-name` to what the engine and the service run."""

from berth_scheduler.config.assembly import load_policy, policy_of
from berth_scheduler.config.policy import Policy

__all__ = ["Policy", "load_policy", "policy_of"]
