"""The secret last segment of a review's path, by which the API server is told from a pod.

Managed clusters cannot give their API server a client certificate, but any can call a path.
"""

import hmac
import re

from berth_scheduler.errors import BerthError
from berth_scheduler.reviews.reloading import ReloadedFiles

# The API server wants each segment of a Service's path to be a DNS name.
TOKEN_FORM = re.compile(r"[a-z0-9]{32,253}")


class PathToken(ReloadedFiles):
    noun = "token"

    def matches(self, given: str) -> bool:
        return given.isascii() and hmac.compare_digest(given, self._value)

    def _load(self, contents: list[bytes]) -> None:
        value = contents[0].decode("utf-8-sig", "replace").strip()
        if not TOKEN_FORM.fullmatch(value):
            raise BerthError(
                f"{self._paths[0]} must hold 32 to 253 lowercase letters and digits, in ASCII"
            )
        self._value = value
