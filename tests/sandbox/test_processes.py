import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from berth.sandbox import programs
from berth.sandbox.control_plane import ControlPlane
from berth_scheduler.errors import BerthError
from tests.support import eventually, free_port, has_ended

OWNER = """
from berth.sandbox.processes import Processes
group = Processes()
group.start("shell", ["sh", "-c", "sleep 600 & wait"])
print(group.directory, flush=True)
input()
"""


def test_descendants_and_files_go_when_the_owner_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], text=True, **pipes) as owner:
        directory = Path(owner.stdout.readline().strip())
        eventually(lambda: len(psutil.Process(owner.pid).children(recursive=True)) == 3)
        descendants = psutil.Process(owner.pid).children(recursive=True)
        assert directory.stat().st_mode & 0o077 == 0
        owner.send_signal(signal.SIGKILL)
    eventually(lambda: all(map(has_ended, descendants)) and not directory.exists())


def test_a_free_port_is_kept_for_the_server_that_it_was_meant_for():
    address = "127.0.0.1", free_port()
    with socket.socket() as passer_by, pytest.raises(OSError, match="in use"):
        passer_by.bind(address)
    socket.create_server(address).close()


@pytest.mark.cluster
def test_a_failed_start_names_the_cause_and_leaves_nothing(tmp_path):
    before = psutil.Process().children()
    with (
        pytest.raises(BerthError, match=r"kube-apiserver exited .* --no-such-flag"),
        ControlPlane(["--no-such-flag"], parent_directory=tmp_path),
    ):
        pass
    assert psutil.Process().children() == before
    assert not list(tmp_path.iterdir())


def test_kubebuilder_assets_replaces_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch()
    assert programs.kubernetes_program("etcd") == tmp_path / "etcd"
    with pytest.raises(BerthError, match=r"kubectl is missing.*KUBEBUILDER_ASSETS"):
        programs.kubernetes_program("kubectl")
