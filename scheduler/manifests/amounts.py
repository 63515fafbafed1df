"""Exact quantities, for the comparisons that admission makes."""

import re
from decimal import Decimal
from functools import lru_cache

_SCALES = {
    **{
        unit: Decimal(1000) ** power
        for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)
    },
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([A-Za-z]{0,2})", re.ASCII)


@lru_cache(maxsize=4096)
def amount(text: str) -> Decimal | None:
    match = _QUANTITY.fullmatch(text[:100])
    return Decimal(match[1]) * _SCALES[match[2]] if match and match[2] in _SCALES else None
