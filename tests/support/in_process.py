"""The `berth` command inside the test's process, which saves it a third of a second of imports."""

import contextlib
import gc
import io
import logging
import subprocess
import sys
from unittest import mock

from berth.cli import main


def call_berth(*args, input="", cwd=".", check=False):
    """Like `run_berth`, where a process proves nothing more. Only one thread may call it."""
    argv = ["berth", *map(str, args)]
    stdin, stdout, stderr = (_stream(text) for text in (input, "", ""))
    status = 0
    with (
        mock.patch.multiple(
            sys, argv=argv, path=list(sys.path), stdin=stdin, stdout=stdout, stderr=stderr
        ),
        # With pytest's handlers out of the way, a logged warning reaches stderr as a user's would.
        mock.patch.object(logging.root, "handlers", []),
        contextlib.chdir(cwd),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
        finally:
            gc.unfreeze()  # A command freezes all that exists once it has read a cluster.
    done = subprocess.CompletedProcess(argv, status, _written(stdout), _written(stderr))
    assert not check or status == 0, done.stdout + done.stderr
    return done


def _stream(text):
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")


def _written(stream):
    stream.flush()
    return stream.buffer.getvalue().decode()
