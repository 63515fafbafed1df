"""Small phrases."""

from collections.abc import Sequence

from berth_scheduler.model.constraints import Taint
from berth_scheduler.model.quantity import as_quantity


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 4) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"


def spelled(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def resource_noun(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def more_of(resource: str, amount: int) -> str:
    if resource == "pods":
        return f"room for {counted(amount, 'more pod')}"
    if resource in ("memory", "ephemeral-storage") and amount > 2**20 and amount % 10**6:
        amount = -(-amount // 2**20) * 2**20
    return f"{as_quantity(resource, amount)} more {resource_noun(resource)}"
