"""Where a command's cluster comes from: files, the API server, or files on top of it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from berth_scheduler.config import Policy
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.schedulers import berth_names, find_schedulers, policy_notice
from berth_scheduler.kube.tasks import together
from berth_scheduler.kube.watch import pages, served_version
from berth_scheduler.manifests.files import read
from berth_scheduler.model.kinds import KINDS, RESOURCES, Kind
from berth_scheduler.model.wire import Unreadable
from berth_scheduler.runtime.collector import loading, parsing
from berth_scheduler.state.cluster import Cluster

Note = Callable[[str], object]
"""Hears what the user should know beside the result."""


def ignore(*_: object) -> None:
    """The default for a caller that wants no notes and no progress."""


def load_snapshot(
    files: Sequence[Path],
    credentials: Credentials | None,
    policy: Policy,
    *,
    namespace: str | None = None,
    more_kinds: Iterable[str] = (),
    note: Note = ignore,
) -> Snapshot:
    """With `credentials`, the files go on top of the live cluster. Then `.fill(Cluster())`."""
    snapshot = Snapshot()

    async def add_live(credentials: Credentials) -> None:
        async with Client(credentials) as client:
            snapshot.notes += await _list(
                client, snapshot.add_live, {*Kind, *Admission.KINDS, *more_kinds}
            )
            snapshot.served_names = await served_names(client, policy, note)

    if credentials:
        asyncio.run(add_live(credentials))
    with parsing():
        default = credentials.namespace if credentials else "default"
        snapshot.add_files(read(files), namespace or default)
    if not snapshot.objects[Kind.NODE] and not credentials:
        raise BerthError(
            "the files hold no Node; add the output of `kubectl get nodes,pods -A -o yaml`, "
            "or pass --cluster"
        )
    return snapshot


async def read_cluster(
    client: Client,
    kinds: Iterable[Kind] = Kind,
    *,
    whole: bool = False,
    also: Callable[[str, str, bytes], object] = ignore,
) -> tuple[Cluster, list[str]]:
    """The live cluster, without the memory that a snapshot takes, and the notes on it.

    A command that writes asks for the `whole` cluster: a kind that it may not list is then an
    error. `also` gets the kind, key and JSON of each object.
    """
    cluster = Cluster()

    def keep(kind: str, raw: bytes) -> None:
        with suppress(Unreadable):  # The scheduler drops it too.
            also(kind, cluster.apply(KINDS[kind], raw), raw)

    return cluster, await _list(client, keep, kinds, whole=whole)


async def read_admission(client: Client) -> tuple[Admission, list[str]]:
    """What the API server consults to give a new pod its defaults, and the notes on it."""
    snapshot = Snapshot()
    notes = await _list(client, snapshot.add_live, Admission.KINDS)
    snapshot.admission.complete = not notes
    return snapshot.admission, notes


async def served_names(client: Client, policy: Policy, note: Note) -> list[str]:
    """The names that Berth serves in the cluster. Notes it if that Berth has another policy."""
    schedulers = await find_schedulers(client)
    if notice := policy_notice(schedulers, policy.hash):
        note(notice)
    return berth_names(schedulers)


async def _list(
    client: Client,
    keep: Callable[[str, bytes], object],
    kinds: Iterable[str],
    *,
    whole: bool = False,
) -> list[str]:
    """Only pods and nodes are essential. Returns a note if the user may not list other kinds."""
    forbidden: list[str] = []

    async def list_kind(kind: str) -> None:
        resource = RESOURCES[kind]
        try:
            resource = await served_version(client, resource)
            async for page in pages(client, resource):
                for item in page.items or ():
                    keep(kind, bytes(item))
        except ApiError as error:
            essential = kind in ("Pod", "Node") or (whole and not resource.optional)
            if essential or error.status not in (403, 404):
                raise
            if not resource.optional:
                forbidden.append(resource.plural)

    with loading():
        await together(*map(list_kind, kinds))
    names = ", ".join(sorted(forbidden))
    return [f"you may not list {names}; rules that read them may be misjudged"] if names else []
