"""A `berth run` process."""

import signal

from berth.sandbox.processes import BERTH
from tests.support import eventually, free_port, metric

# A takeover in seconds, with a renew deadline that a busy machine still meets.
SHORT_LEASE = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaseDuration: 4s, renewDeadline: 3s, retryPeriod: 500ms}
"""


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

    def stop(self, how=signal.SIGTERM):
        return self.process.stop(how, grace=60)
