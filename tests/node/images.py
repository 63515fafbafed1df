"""The node's images, built with buildah. Nothing is pulled from a registry."""

import fcntl
import shutil
import ssl
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from berth.sandbox.programs import cache_directory
from tests.support import builders

ROOT = Path(__file__).parents[2]
PAUSE = builders.pod("any")["spec"]["containers"][0]["image"]

_BASE = "localhost/python-base"
_PAUSE_RECIPE = """
FROM scratch
COPY busybox /
ENTRYPOINT ["/busybox", "sh", "-c", "trap exit TERM INT; /busybox sleep 99999999 & wait"]
"""


def build_pause(directory):
    """An image that waits, under the name that test pods use. Returns its archive."""
    with _buildah() as buildah, tempfile.TemporaryDirectory() as context:
        shutil.copy(shutil.which("busybox"), context)
        Path(context, "Dockerfile").write_text(_PAUSE_RECIPE)
        return _build(buildah, PAUSE, directory / "pause.tar", context)


def build_berth(directory, source=ROOT, name="berth:dev"):
    """The Dockerfile in `source`, over a minimal Debian with Python. Returns its archive."""
    with _buildah() as buildah:
        if _BASE not in buildah("images", "--format={{.Name}}").split():
            _make_base(buildah)
        # pip trusts what this machine trusts, which matters behind a proxy that ends TLS.
        trusted = Path(ssl.get_default_verify_paths().cafile).resolve()
        return _build(
            buildah,
            name,
            directory / "berth.tar",
            "--layers",
            f"--build-arg=BASE_IMAGE={_BASE}",
            f"--volume={trusted}:/etc/ssl/certs/ca-certificates.crt:ro",
            source,
        )


def _make_base(buildah):
    with tempfile.TemporaryDirectory() as root:
        packages = "--include=python3,python3-venv,ca-certificates"
        _run("unshare", "--mount", "debootstrap", "--variant=minbase", packages, "bookworm", root)
        shutil.rmtree(Path(root, "var/cache/apt"))
        container = buildah("from", "scratch").strip()
        buildah("add", container, root, "/")
        buildah("config", "--env=PATH=/usr/sbin:/usr/bin", container)
        buildah("commit", "--rm", container, _BASE)


def _build(buildah, name, archive, *arguments):
    buildah("build", "--isolation=chroot", "--pull-never", "--tag=localhost/built", *arguments)
    buildah("push", "localhost/built", f"docker-archive:{archive}:{name}")
    # The layers of the Dockerfile's first stage stay, and make the next build quick.
    buildah("rmi", "localhost/built")
    return archive


@contextmanager
def _buildah():
    store = cache_directory() / "images"
    store.mkdir(parents=True, exist_ok=True)
    with (store / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # In a mount namespace, so that no mount outlives an interrupted build.
        places = (f"--root={store / 'root'}", f"--runroot={store / 'run'}")
        yield lambda *arguments: _run("unshare", "--mount", "buildah", *places, *arguments)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout
