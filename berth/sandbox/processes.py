"""Child processes that cannot outlive their parent, and a private directory for their files."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from berth_scheduler.errors import BerthError

# Without -P, a user's queue.py or yaml.py in the working directory would hide the real module.
PYTHON = (sys.executable, "-P")
BERTH = (*PYTHON, "-m", "berth")
"""The command line of this installation's `berth`."""

_handed_out: set[int] = set()


def free_port() -> int:
    """A free loopback port for a child to listen on, which this process has not had before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
            # The side that closes first stays in TIME_WAIT. For that minute the kernel gives the
            # port to nobody who asks for any port, while a server that names it can still bind.
            with socket.create_connection(("127.0.0.1", port)):
                probe.accept()[0].close()
        if port not in _handed_out:
            _handed_out.add(port)
            return port


class Process(subprocess.Popen[bytes]):
    """A child whose output goes to the file `log`."""

    name: str
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def stop(self, how: signal.Signals = signal.SIGTERM, grace: float = 10) -> int:
        """Send a signal, kill the process if it outlasts `grace`, and return its exit status."""
        self.send_signal(how)
        try:
            return self.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()

    def check(self) -> None:
        """Raise if the process has ended."""
        if self.poll() is not None:
            raise self._failure(f"exited with status {self.returncode}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:.0f} s")
            time.sleep(0.1)

    def _failure(self, what: str) -> BerthError:
        last_line = self.output().strip().rpartition("\n")[2].removeprefix("berth: ")
        return BerthError(f"{self.name} {what}: {last_line or 'no output'}")


class Processes:
    """A context that ends its processes and removes `directory`, however its owner ends."""

    def __init__(self, parent_directory: Path | None = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="berth-", dir=parent_directory))
        self.children: list[Process] = []
        # A group of their own also keeps Ctrl-C from the children: the owner ends them.
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.directory],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        """Start a child. `env` is added to this process's environment."""
        log = log or self.directory / f"{name}.log"
        if log.exists() and log.parent == self.directory:
            log = log.with_stem(f"{log.stem}-{len(self.children)}")
        try:
            with log.open("wb") as output:
                child = Process(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env={**os.environ, **(env or {})},
                    cwd=cwd,
                    process_group=self._reaper.pid,
                )
        except OSError as error:
            raise BerthError(f"cannot start {name}: {error}") from error
        child.name, child.log = name, log
        self.children.append(child)
        return child

    def check(self) -> None:
        """Raise if any child has ended."""
        for child in self.children:
            child.check()

    def close(self) -> None:
        # Nothing here is worth saving, and an API server with open watches takes a minute to stop.
        for child in reversed(self.children):
            child.stop(signal.SIGKILL)
        shutil.rmtree(self.directory, ignore_errors=True)
        if self._reaper.returncode is None:
            os.killpg(self._reaper.pid, signal.SIGKILL)
            self._reaper.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
