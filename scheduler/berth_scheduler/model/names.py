"""The forms that the API server allows for names and labels."""

import re

_DNS = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
OBJECT_NAME, LABEL_KEY, LABEL_VALUE = map(re.compile, (_DNS, f"({_DNS}/)?{_WORD}", f"({_WORD})?"))
