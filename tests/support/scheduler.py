"""A `berth run` process."""

import signal

from berth.sandbox.processes import BERTH
from tests.support import eventually, free_port, metric


def configuration(fields):
    return (
        f"apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n{fields}\n"
    )


# A takeover in seconds, with a renew deadline that a busy machine still meets.
SHORT_LEASE = configuration(
    "leaderElection: {leaseDuration: 4s, renewDeadline: 3s, retryPeriod: 500ms}"
)


class Scheduler:
    def __init__(self, processes, kubeconfig, *args):
        self.port = free_port()
        flags = ["--kubeconfig", kubeconfig, "--metrics-listen", f"127.0.0.1:{self.port}", *args]
        self.process = processes.start(f"berth-run-{self.port}", [*BERTH, "run", *map(str, flags)])

    def metric(self, name, /, **labels):
        self.process.check()
        return metric(self.port, name, **labels)

    def leading(self):
        return self.metric("leader_election_master_status") == 1

    def synced(self):
        eventually(lambda: self.metric("berth_state_synced"))
        return self

    def wait_for(self, name, value, /, **labels):
        eventually(lambda: self.metric(name, **labels) == value)

    def stop(self, how=signal.SIGTERM):
        return self.process.stop(how, grace=60)
