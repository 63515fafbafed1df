"""Where a command's cluster comes from: files, the API server, or files on top of it."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from scheduler.errors import BerthError
from scheduler.kube.client import ApiError, Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.resources import BY_KIND, UNFINISHED
from scheduler.kube.schedulers import find_schedulers, policy_notice
from scheduler.kube.tasks import together
from scheduler.kube.watch import pages
from scheduler.manifests import Admission, read
from scheduler.manifests.snapshot import Snapshot
from scheduler.memory import no_collections
from scheduler.model.kinds import Kind
from scheduler.text import printable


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
    with no_collections():
        if credentials:
            asyncio.run(_read(credentials, snapshot, policy_hash))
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
        resource = BY_KIND[kind]
        try:
            async for page in pages(client, resource, **UNFINISHED if kind == "Pod" else {}):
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
