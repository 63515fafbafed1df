"""Which schedulers run in a cluster, as far as their Leases tell."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from berth_scheduler.kube.resources import LEASES
from berth_scheduler.kube.watch import list_all
from berth_scheduler.model.pod import DEFAULT_SCHEDULER
from berth_scheduler.model.wire import Metadata

_USUAL_NAMESPACES = ("berth-system", "kube-system")
# A Lease's age compares this machine's clock with its holder's, and the two may differ.
_CLOCK_MARGIN_SECONDS = 10


class _LeaseSpec(msgspec.Struct, rename="camel"):
    holder_identity: str = ""
    lease_duration_seconds: int = 15
    renew_time: datetime | None = None


class _Lease(msgspec.Struct):
    metadata: Metadata
    spec: _LeaseSpec = msgspec.field(default_factory=_LeaseSpec)


@dataclass(frozen=True)
class RunningScheduler:
    names: tuple[str, ...]
    lease: str  # namespace/name
    policy_hash: str | None  # Only Berth publishes one.
    renewed: datetime | None
    alive: bool


async def find_schedulers(client: Client, wanted: str = "") -> list[RunningScheduler] | None:
    """None if the user may read no Leases.

    Other schedulers do not publish the names that they serve. A Lease is taken for that of the
    scheduler `wanted` if it has that name.
    """
    raws = await _list(client, "")
    if raws is None:
        # The chart puts the webhook beside the scheduler, in a namespace of any name.
        namespaces = dict.fromkeys((*_USUAL_NAMESPACES, client.credentials.namespace))
        lists = [await _list(client, namespace) for namespace in namespaces]
        if all(found is None for found in lists):
            return None
        raws = [raw for found in lists for raw in found or ()]
    leases = [msgspec.json.decode(raw, type=_Lease) for raw in raws]
    return [_scheduler(lease, names) for lease in leases if (names := _names(lease, wanted))]


def berth_names(schedulers: Iterable[RunningScheduler] | None) -> list[str]:
    return [name for each in schedulers or () if each.policy_hash for name in each.names]


def policy_notice(schedulers: list[RunningScheduler] | None, policy_hash: str) -> str | None:
    """What to tell a user whose --config and --plugin differ from those of the running Berth."""
    running = [each for each in schedulers or () if each.policy_hash and each.alive]
    if not running or any(each.policy_hash == policy_hash for each in running):
        return None
    return (
        f"the running scheduler (Lease {running[0].lease}) has policy {running[0].policy_hash} "
        f"and this command has {policy_hash}; pass the same --config and --plugin to match it"
    )


async def _list(client: Client, namespace: str) -> list[bytes] | None:
    try:
        not_heartbeats = "metadata.namespace!=kube-node-lease"
        return await list_all(client, LEASES, namespace, fieldSelector=not_heartbeats)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _names(lease: _Lease, wanted: str) -> tuple[str, ...]:
    metadata = lease.metadata
    if served := (metadata.annotations or {}).get(SCHEDULER_NAMES):
        return tuple(served.split(","))
    if (metadata.namespace, metadata.name) == ("kube-system", "kube-scheduler"):
        return (DEFAULT_SCHEDULER,)
    return (wanted,) if metadata.name == wanted else ()


def _scheduler(lease: _Lease, names: tuple[str, ...]) -> RunningScheduler:
    spec, metadata = lease.spec, lease.metadata
    age = (datetime.now(UTC) - spec.renew_time).total_seconds() if spec.renew_time else float("inf")
    return RunningScheduler(
        names=names,
        lease=f"{metadata.namespace}/{metadata.name}",
        policy_hash=(metadata.annotations or {}).get(POLICY_HASH),
        renewed=spec.renew_time,
        alive=bool(spec.holder_identity)
        and age <= spec.lease_duration_seconds + _CLOCK_MARGIN_SECONDS,
    )
