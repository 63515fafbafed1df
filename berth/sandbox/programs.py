"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
import fcntl
import os
import re
import sys
from pathlib import Path

import platformdirs

from berth_scheduler.errors import BerthError

KUBERNETES_VERSION = "1.34.3"
_CONTROL_PLANE = (
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    "etcd",
)


def cache_directory() -> Path:
    return platformdirs.user_cache_path("berth")


def kubernetes_program(name: str) -> Path:
    """The path of etcd, kubectl or one of the kube-* programs."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    path = (Path(assets).absolute() if assets else install(*_CONTROL_PLANE)) / name
    if not path.is_file():
        remedy = "add it, or unset KUBEBUILDER_ASSETS" if assets else f"delete {path.parent.parent}"
        raise BerthError(f"{path} is missing: {remedy}")
    return path


def install(*specs: str) -> Path:
    """Install conda-forge packages unless they are cached, and return their `bin` directory."""
    prefix = cache_directory() / "programs" / re.sub(r"[^\w.]+", "-", " ".join(specs))
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            prefix.mkdir(parents=True, exist_ok=True)
            lock = (prefix / ".lock").open("w")
        except OSError as error:
            raise BerthError(f"cannot write to the cache: {error}") from error
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_download(specs, prefix))
                complete.touch()
    return prefix / "bin"


async def _download(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    wanted = ", ".join(specs)
    print(f"Installing {wanted} from conda-forge into {prefix}", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)
    except SolverError as error:
        raise BerthError(
            f"conda-forge has no build of {wanted} for this platform: use a kind cluster "
            "(https://kind.sigs.k8s.io), or point KUBEBUILDER_ASSETS at your own binaries"
        ) from error
    except (GatewayError, InstallerError) as error:
        cause = " ".join(str(error).split())
        raise BerthError(f"cannot download {wanted} from conda-forge: {cause}") from error
