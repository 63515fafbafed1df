"""Files that are loaded again when they change, as a mounted Secret's do."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from berth_scheduler.errors import BerthError

POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


class ReloadedFiles(ABC):
    noun: str
    """What the log calls their content."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._seen = self._read()
        self._load(self._seen)

    @abstractmethod
    def _load(self, contents: list[bytes]) -> None:
        """Raises `BerthError`, and then leaves what was loaded before in use."""

    async def follow(self, report: Callable[[str], object] = lambda result: None) -> None:
        """Run for ever. `report` hears "loaded" or "failed" for each change."""
        last_error = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if (found := self._read()) != self._seen:
                    self._seen = found
                    self._load(found)
                    report("loaded")
                    log.info("loaded a new %s", self.noun)
                last_error = None
            except BerthError as error:
                if last_error != str(error):
                    last_error = str(error)
                    report("failed")
                    log.warning("%s; still serving the previous %s", error, self.noun)

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError as error:
            raise BerthError(f"cannot read {error.filename}: {error.strerror}") from error
