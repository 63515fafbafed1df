"""Where a command's cluster comes from: files, the API server, or files on top of it."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.schedulers import find_schedulers, policy_notice
from berth_scheduler.kube.tasks import together
from berth_scheduler.kube.watch import pages
from berth_scheduler.manifests.files import read
from berth_scheduler.model.kinds import RESOURCES, Kind
from berth_scheduler.runtime.collector import loading, parsing
from berth_scheduler.text import printable


def note(text: str | None) -> None:
    if text:
        print(f"berth: note: {printable(text)}", file=sys.stderr)


def load_snapshot(
    files: Sequence[Path],
    credentials: Credentials | None,
    policy_hash: str,
    namespace: str | None = None,
) -> Snapshot:
    """With `credentials`, the files go on top of the live cluster. Then `.fill(Cluster())`."""
    snapshot = Snapshot()
    if credentials:
        with loading():
            asyncio.run(_read(credentials, snapshot, policy_hash))
    with parsing():
        default = credentials.namespace if credentials else "default"
        snapshot.add_files(read(files), namespace or default)
    if not snapshot.objects[Kind.NODE] and not credentials:
        raise BerthError(
            "the files hold no Node; add the output of `kubectl get nodes,pods -A -o yaml`, "
            "or pass --cluster"
        )
    return snapshot


async def read_live(
    client: Client, keep: Callable[[str, bytes], object], kinds: Iterable[str]
) -> list[str]:
    """Only pods and nodes are essential. Returns a note if the user may not list other kinds."""
    forbidden: list[str] = []

    async def read_kind(kind: str) -> None:
        resource = RESOURCES[kind]
        try:
            async for page in pages(client, resource, **resource.selectors):
                for item in page.items or ():
                    keep(kind, bytes(item))
        except ApiError as error:
            if error.status not in (403, 404) or kind in ("Pod", "Node"):
                raise
            if not resource.optional:
                forbidden.append(resource.plural)

    await together(*map(read_kind, kinds))
    names = ", ".join(sorted(forbidden))
    return [f"you may not list {names}; rules that read them may be misjudged"] if names else []


async def _read(credentials: Credentials, snapshot: Snapshot, policy_hash: str) -> None:
    async with Client(credentials) as client:
        snapshot.notes += await read_live(client, snapshot.add_live, {*Kind, *Admission.KINDS})
        note(policy_notice(await find_schedulers(client), policy_hash))
