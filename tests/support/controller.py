"""A `berth controller` process, with the rights that deploy/ gives it."""

import urllib.request

from tests.support import eventually, free_port
from tests.support.cluster import start_berth
from tests.support.manifests import NAMESPACE, as_account


def start_controller(processes, cluster, *flags, namespace=NAMESPACE):
    port = free_port()
    process = start_berth(
        processes,
        "controller",
        as_account(cluster, "controller", namespace),
        f"--health-listen=127.0.0.1:{port}",
        *flags,
    )
    eventually(lambda: process.check() or urllib.request.urlopen(f"http://127.0.0.1:{port}/livez"))
    return process
