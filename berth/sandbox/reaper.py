"""Leads a process group. When its parent goes, it kills the group and removes a directory.

The parent holds the only writing end of standard input, so even SIGKILL is noticed.
"""

import os
import shutil
import signal
import sys

if __name__ == "__main__":
    # An orphaned group that has a stopped member is sent SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
    else:
        os.setpgid(0, 0)
        os.killpg(group, signal.SIGKILL)
        shutil.rmtree(sys.argv[1], ignore_errors=True)
