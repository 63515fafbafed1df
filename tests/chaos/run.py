"""Two replicas, each behind a proxy, and the checks that follow every fault."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.chaos.faults import KEEP_THE_LEADER, no_fault
from tests.chaos.workload import Workload, condition_of, node_of
from tests.support import builders, eventually
from tests.support.admission import REVIEWS, Admission
from tests.support.cluster import NO_CONTROLLERS, Cluster
from tests.support.proxy import Proxy
from tests.support.scheduler import SHORT_LEASE, Scheduler

CRD = Path(__file__).parents[2] / "deploy/gangs/podgroup.yaml"


class Replica:
    def __init__(self, processes, proxy, admission):
        self.proxy = proxy
        self.scheduler = None
        self._admission = admission
        self._processes = processes
        self.start()

    def start(self):
        config = self._processes.directory / "config.yaml"
        if not config.exists():
            config.write_text(SHORT_LEASE)
        flags = ("--config", config, "--watch-timeout", 2)
        if self._admission:
            self.set_ready(False)
            self.scheduler = self._admission.start(*flags, through=self.proxy.kubeconfig)
        else:
            self.scheduler = Scheduler(self._processes, self.proxy.kubeconfig, *flags)

    def set_ready(self, ready):
        """Do what its readiness probe would."""
        if self._admission and self.scheduler:
            ports = self._admission.ready
            (ports.add if ready else ports.discard)(self.scheduler.admission_port)


class Run:
    def __init__(self, cluster, replicas, seed, admission):
        self.admission = admission
        self.excused_overcommits = Counter()
        self.cluster = cluster
        self.replicas = replicas
        self.random = random.Random(seed)
        self.alone = not admission
        schedulers = ["berth"] if self.alone else ["berth", "berth", "default-scheduler"]
        self.workload = Workload(cluster.api, self.random, schedulers)
        # Pods whose bind a frozen leader sent after it had been replaced.
        self.in_flight = set()

    def leader(self):
        return eventually(lambda: next((r for r in self.replicas if r.scheduler.leading()), None))

    def settle(self):
        def settled():
            for replica in self.replicas:
                replica.scheduler.process.check()
            return self.workload.assert_settled(whole_gangs=self.alone)

        eventually(settled, timeout=90, interval=0.2)

    def inject(self, faults, count):
        """Every kind in turn, in a fresh random order each time round."""
        self.workload.churn()
        self.settle()
        deck = []
        for number in range(1, count + 1):
            deck = deck or self.random.sample(faults, len(faults))
            fault, started = deck.pop(), time.monotonic()
            print(f"{number:3} {fault.__name__}", end=" ", flush=True)
            self._inject(fault)
            if not self.alone:
                self._inject(no_fault)
            print(f"settled after {time.monotonic() - started:.1f} s", flush=True)

    def _inject(self, fault):
        for replica in self.replicas:
            replica.scheduler.synced()
        leader = self.leader()
        if self.admission:
            self.admission.wait_for_rulings(leader.scheduler)
        unruled = self._unruled()
        fault(self, leader)
        self.settle()
        excused = fault not in KEEP_THE_LEADER and self._unruled() != unruled
        for node, pods in self.workload.overcommits.items():
            assert excused or pods & self.in_flight, f"{node} was overcommitted by {sorted(pods)}"
            self.excused_overcommits[fault.__name__] += 1
        self.workload.relieve()

    def _unruled(self):
        """This changes when a Binding passes while no synced leader answers."""
        if self.admission is None:
            return None
        unjudged = [each.scheduler.metric(REVIEWS, result="unjudged") for each in self.replicas]
        return self.admission.failed_calls(), unjudged

    def assert_state_equals_the_servers(self):
        """Each replica in turn must count what the server holds, and know each node's room."""
        api, workload = self.cluster.api, self.workload
        while self.replicas:
            pods = workload.reap()
            workload.remove([pod for pod in pods if not node_of(pod)], pods)
            for replica in self.replicas:
                eventually(lambda replica=replica: self._counts_agree(replica.scheduler))
            _, free = workload.look()
            for node, room in free.items():
                for name, cpu in (("over", max(room, 0) + 1), ("exact", room)):
                    if cpu > 0:
                        selector = {builders.HOSTNAME: node}
                        api.create(
                            builders.pod(f"{name}-{node}", cpu=f"{cpu}m", node_selector=selector)
                        )
                        eventually(lambda pod=f"{name}-{node}": condition_of(api.get("pods", pod)))
                        assert bool(self.cluster.node_of(f"{name}-{node}")) == (name == "exact")
                        api.delete("pods", f"{name}-{node}")
            leader = self.leader()
            assert "Traceback" not in leader.scheduler.process.output()
            assert leader.scheduler.stop() == 0
            self.replicas.remove(leader)

    def _counts_agree(self, scheduler):
        pods, free = self.workload.look()
        sizes = [
            scheduler.metric("scheduler_cache_size", type=kind)
            for kind in ("nodes", "pods", "assumed_pods")
        ]
        assert sizes == [len(free), sum(bool(node_of(pod)) for pod in pods), 0]
        return True


@contextmanager
def started(processes, seed, *, beside_another=False):
    with Cluster([NO_CONTROLLERS]) as cluster, ExitStack() as stack:
        cluster.kubectl("apply", "-f", CRD)
        cluster.kubectl("wait", "--for=condition=Established", "-f", CRD)
        admission = None
        if beside_another:
            admission = stack.enter_context(Admission(cluster, processes))
            cluster.start_kube_scheduler()
        replicas = [
            Replica(processes, stack.enter_context(Proxy(cluster)), admission) for _ in range(2)
        ]
        yield Run(cluster, replicas, seed, admission)
