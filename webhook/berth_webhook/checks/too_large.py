"""A manifest so large that judging it would hold up every other caller."""

import msgspec

from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding
from berth_webhook.subject import Subject

ID = "too-large"

# An object with a thousand environment variables has about 5,000, managedFields included.
MAX_VALUES = 30_000
# Each label key in a rule can cost a pass over all nodes.
MAX_RULE_FIELDS = 400
_RULES = ("nodeSelector", "affinity", "topologySpreadConstraints")


def is_too_large(subject: Subject) -> bool:
    """Counts marks in the JSON, since walking the values is the very cost to avoid."""
    if msgspec.json.encode(subject.body).count(b",") > MAX_VALUES:
        return True
    rules = [subject.spec[name] for name in _RULES if name in subject.spec]
    return bool(rules) and msgspec.json.encode(rules).count(b'":') > MAX_RULE_FIELDS


def check(context: CheckContext) -> Finding:
    verdict = "the spec is too large to predict at admission; try berth lint --cluster"
    return Finding(verdict, context.subject.path, "")
