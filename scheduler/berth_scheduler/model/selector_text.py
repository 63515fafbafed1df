"""Label selectors as kubectl's `-l` takes them."""

import re

from berth_scheduler.errors import BerthError
from berth_scheduler.model.selectors import Operator, Requirement, Selector

_KEY = r"[A-Za-z0-9][\w./-]*"
_REQUIREMENT = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \s*(?P<sign>==|=|!=|>|<)\s*(?P<value>[\w.-]*)
          | \s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\)
        )?
    )\s*(?:,(?!\s*\Z)|\Z)""",
    re.ASCII | re.VERBOSE,
)
_OPERATORS: dict[str | None, Operator] = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
    None: "Exists",
}


def parse_selector(text: str) -> Selector:
    """Empty text is an error: as an unset shell variable, it would select every node."""
    requirements: list[Requirement] = []
    position = 0
    while position < len(text) or not requirements:
        found = _REQUIREMENT.match(text, position)
        if found is None:
            raise BerthError(
                f"cannot read the selector {text!r}; write it as key=value or 'key in (a,b)'"
            )
        position = found.end()
        if found["absent"]:
            requirement = Requirement(found["absent"], "DoesNotExist")
        else:
            listed = found["value"] if found["sign"] else found["values"]
            values = () if listed is None else tuple(map(str.strip, listed.split(",")))
            operator = _OPERATORS[found["sign"] or found["word"]]
            requirement = Requirement(found["key"], operator, values)
        if fault := requirement.fault():
            raise BerthError(f"cannot read the selector {text!r}: {fault}")
        requirements.append(requirement)
    return Selector(tuple(requirements))
