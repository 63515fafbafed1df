"""What the webhook adds to a dry-run create of a pinned Deployment, and whether it holds up.

Rounds with and without the registration alternate on one API server, so that both see the same
machine. The webhook runs, and watches, throughout.
"""

import argparse
import asyncio
import http.client
import itertools
import ssl
import sys
import time
from collections import Counter
from dataclasses import replace

import aiohttp
import msgspec
import numpy as np

from benchmarks import shapes, stores
from benchmarks.workloads import WORKLOADS
from tests.support import builders, eventually
from tests.support.webhook import Webhook

PATH = "/apis/apps/v1/namespaces/default/deployments?dryRun=All"
LIMITS = {50: 1.5, 99: 2.0}
CLIENTS = 100
WARM_UP = 50


def manifests(nodes):
    """No two are alike, so nothing that the webhook remembers of one helps with the next."""
    for serial in itertools.count():
        options = {"cpu": f"{100 + serial % 900}m", "memory": f"{131072 + serial}Ki"}
        node = shapes.node_name(serial * 7 % nodes)
        yield msgspec.json.encode(
            builders.deployment(f"web-{serial}", replicas=3, node=node, **options)
        )


class Caller:
    """A client that adds as little of its own time as it can."""

    def __init__(self, plane, bodies):
        self.tls = ssl.create_default_context(cafile=plane.ca_file)
        self.headers = {
            "Authorization": f"Bearer {plane.token}",
            "Content-Type": "application/json",
        }
        self.bodies = bodies
        self._connection = http.client.HTTPSConnection("127.0.0.1", plane.port, context=self.tls)

    def create(self):
        body, began = next(self.bodies), time.perf_counter()
        self._connection.request("POST", PATH, body, self.headers)
        response = self._connection.getresponse()
        answer = response.read()
        seconds = time.perf_counter() - began
        assert response.status == 201, answer
        return seconds, "Warning" in response.headers

    def times(self, count, warned):
        eventually(lambda: self.create()[1] == warned)
        results = [self.create() for _ in range(WARM_UP + count)][WARM_UP:]
        assert all(each == warned for _, each in results), "a call of the webhook failed"
        return [seconds for seconds, _ in results]


def latency(plane, webhook, caller, rounds, calls):
    without, with_hook = [], []
    for _ in range(rounds):
        without += caller.times(calls, warned=False)
        webhook.register(plane.api)
        with_hook += caller.times(calls, warned=True)
        plane.api.delete("ValidatingWebhookConfiguration", "berth")
    met = True
    for percentile, limit in LIMITS.items():
        before, after = (1000 * np.percentile(each, percentile) for each in (without, with_hook))
        print(
            f"p{percentile}: {before:.2f} ms without, {after:.2f} ms with, "
            f"{after / before:.2f}x (limit {limit:g}x)"
        )
        met &= after / before <= limit
    judging = "review_duration_seconds"
    mean = webhook.metric(f"{judging}_sum") / webhook.metric(f"{judging}_count")
    print(f"judging a review: {mean * 1e6:.0f} µs on average")
    return met


async def crowd(plane, webhook, caller, seconds):
    """The registration fails open, so a failed call shows as a missing warning."""
    outcomes, end = Counter(), time.monotonic() + seconds

    async def client(session):
        while time.monotonic() < end:
            async with session.post(plane.url + PATH, data=next(caller.bodies)) as response:
                await response.read()
                outcomes[response.status == 201 and "Warning" in response.headers] += 1

    async def renew():
        await asyncio.sleep(seconds / 3)
        webhook.install(webhook.successor)

    connector = aiohttp.TCPConnector(ssl=caller.tls, limit=CLIENTS)
    async with aiohttp.ClientSession(connector=connector, headers=caller.headers) as session:
        await asyncio.gather(renew(), *(client(session) for _ in range(CLIENTS)))
    renewed = webhook.metric("certificate_reloads_total", result="loaded") == 1
    print(
        f"{CLIENTS} clients for {seconds} s: {outcomes.total()} calls, {outcomes[False]} failed; "
        f"certificate {'renewed' if renewed else 'NOT renewed'} meanwhile"
    )
    return renewed and not outcomes[False]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="1 is 5,000 nodes and 150,000 pods")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--calls", type=int, default=500, help="in each half of a round")
    parser.add_argument("--seconds", type=int, default=15, help="of the crowd")
    options = parser.parse_args()
    workload = replace(WORKLOADS["crowded"].scaled(options.scale), pods=0)
    with stores.control_plane(stores.filled(workload.layers())) as plane:
        webhook = Webhook(plane.processes, f"--kubeconfig={plane.kubeconfig}")
        webhook.wait_for_state(timeout=900)
        print(f"{workload.nodes:,} nodes, {workload.residents:,} pods")
        caller = Caller(plane, manifests(workload.nodes))
        met = latency(plane, webhook, caller, options.rounds, options.calls)
        webhook.register(plane.api)
        eventually(lambda: caller.create()[1])
        met &= asyncio.run(crowd(plane, webhook, caller, options.seconds))
        assert webhook.metric("state_synced"), "the live checks were off"
        assert not webhook.metric("check_errors_total"), webhook.process.output()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
