"""Resources and amounts in messages."""

from berth_scheduler.model.quantity import as_quantity
from berth_scheduler.text import counted


def resource_noun(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def more_of(resource: str, amount: int) -> str:
    if resource == "pods":
        return f"room for {counted(amount, 'more pod')}"
    if resource in ("memory", "ephemeral-storage") and amount > 2**20 and amount % 10**6:
        amount = -(-amount // 2**20) * 2**20
    return f"{as_quantity(resource, amount)} more {resource_noun(resource)}"
