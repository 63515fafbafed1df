"""Kubernetes quantities, in exact integer arithmetic."""

import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from math import ceil

from berth_scheduler.model.wire import Unreadable

Quantity = str | int | float
Amounts = Mapping[str, int]
"""Resource name to amount: millicores for `cpu`, whole units for all else."""

_FORM = re.compile(
    r"\+?(\d++\.?\d{0,40}|\.\d{1,40})(?:[eE]([+-]?\d{1,10})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
# The API server stores larger ones. No node has as much, so they are all read as 10 to this power.
_LARGEST_POWER = 100
_ROUNDING_UP = Context(prec=2 * _LARGEST_POWER, rounding=ROUND_CEILING)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num_kMGTPE", start=-3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", start=1)},
}


@lru_cache(maxsize=4096)
def thousandths(quantity: Quantity) -> int:
    """The quantity times 1,000, rounded up as the API server rounds resource lists."""
    form = _FORM.fullmatch(str(quantity).strip())
    if form is None:
        raise Unreadable(f"{str(quantity)[:60]!r} is not a quantity, such as 500m or 2Gi")
    number, exponent, suffix = form.groups()
    value = Decimal(f"{number}e{exponent or 0}")
    if not value or value.adjusted() < -_LARGEST_POWER:
        return int(bool(value))
    if value.adjusted() >= _LARGEST_POWER:
        return int(1000 * 10**_LARGEST_POWER)
    scale = _SUFFIXES[suffix] if suffix else Fraction(1)
    if scale.denominator == 1 and not exponent and number.isdigit():
        return int(value) * scale.numerator * 1000
    # Rounding bounds the cost of a number with a million digits, and spares any of real size.
    return ceil(Fraction(_ROUNDING_UP.plus(value)) * scale * 1000)


def in_units(resource: str, amount: int) -> int:
    """From thousandths to the resource's own unit, rounded up."""
    return amount if resource == "cpu" else -(-amount // 1000)


def amounts(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    return {name: in_units(name, thousandths(q)) for name, q in (quantities or {}).items()}


def is_extended(resource: str) -> bool:
    return (
        "/" in resource
        and "kubernetes.io/" not in resource
        and not resource.startswith("requests.")
    )


def is_exact(resource: str) -> bool:
    """Whether it cannot be overcommitted, so that a request must equal its limit."""
    return is_extended(resource) or resource.startswith("hugepages-")


def is_scalar(resource: str) -> bool:
    """Whether kube-scheduler tracks it, beside cpu, memory and ephemeral storage."""
    return (
        resource.startswith(("hugepages-", "attachable-volumes-"))
        or "kubernetes.io/" in resource
        or is_extended(resource)
    )


def as_quantity(resource: str, amount: int) -> str:
    """An amount as people write it, exactly: 300m, 2 or 512Mi."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and not is_extended(resource) and resource != "pods":
        for suffix in ("Ti", "Gi", "Mi", "T", "G", "M", "Ki", "k"):
            if amount % _SUFFIXES[suffix] == 0:
                return f"{amount // _SUFFIXES[suffix]}{suffix}"
    return str(amount)
