"""Reads the cluster once, with the user's own credentials, for `berth lint --cluster`."""

from typing import NamedTuple

from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.schedulers import find_schedulers, policy_notice
from scheduler.kube.tasks import together
from scheduler.manifests import Admission
from scheduler.policy import Policy
from scheduler.state.cluster import Cluster
from scheduler.sync import load
from webhook.case import KINDS, Live
from webhook.surroundings import Surroundings


class Snapshot(NamedTuple):
    live: Live
    admission: Admission
    # Set if the running scheduler has another policy.
    notice: str | None


async def take(credentials: Credentials, policy: Policy) -> Snapshot:
    cluster, surroundings = Cluster(), Surroundings()
    async with Client(credentials) as client:
        await load(client, cluster, KINDS)
        await together(*(watch.list() for watch in surroundings.default_watches(client)))
        notice = policy_notice(await find_schedulers(client), policy.hash)
    return Snapshot(Live(cluster, policy.profiles), surroundings.admission, notice)
