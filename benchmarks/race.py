"""One contender on one workload, on a fresh API server."""

import itertools
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import actors, checks, contenders, shapes, stores
from benchmarks.contenders import Decisions, cpu_seconds, settle
from benchmarks.stopwatch import Stopwatch
from benchmarks.workloads import BINDER, KUBE, Arrival
from berth.sandbox.sandbox import start_simulator
from berth_scheduler.errors import BerthError

STEADY_RATE = 100
_HEAD_START_PODS, _HEAD_START_SHARE = 250, 0.05
_STALL_SECONDS = 180
_EVENT_STALL_SECONDS = 10


def race(workload, name, data):
    """The measures of one run, the seconds that each phase took, and what was wrong with it."""
    marks = {"": time.monotonic()}
    with stores.control_plane(data) as plane:
        # A list from the cache is answered only when the cache is full.
        cached = plane.api.path("pods") + "?resourceVersion=0&fieldSelector=metadata.name=none"
        plane.api_server.wait_until(lambda: plane.api.send("GET", cached).status == 200)
        stopwatch = Stopwatch(plane.api, workload.pods)
        if workload.arrival is Arrival.BACKLOG:
            _start_actor(plane, workload)
        settle(plane.api_server, plane.etcd)
        marks["server"] = time.monotonic()

        contender = contenders.start(name, plane, workload)
        earlier = _warm_up(plane, workload, contender)
        measures, problems = _measure(plane, workload, contender, stopwatch, earlier)
        measures["first_bind_seconds"] = min(stopwatch.bound_at.values()) - marks["server"]
        marks["start"] = stopwatch.start
        marks["binds"] = max(stopwatch.bound_at.values())
        marks["events"] = time.monotonic()

        contender.process.stop(signal.SIGKILL)
        if name == KUBE:
            problems = []  # It is held to valid placements only.
        if name != BINDER:
            problems += itertools.islice(_invalid_placements(plane.api, workload, name), 5)
    marks["checks"] = time.monotonic()
    phases = {phase: at - before for (_, before), (phase, at) in itertools.pairwise(marks.items())}
    return {"measures": measures, "phases": phases, "problems": problems}


def _start_actor(plane, workload):
    if workload.actor == "kubelets":
        simulator = start_simulator(plane, heartbeat_seconds=max(1, workload.nodes / 50))
        leases = plane.api.path("leases", namespace="kube-node-lease") + "?limit=1"
        simulator.wait_until(lambda: plane.api.request("GET", leases)["items"])
    elif workload.actor:
        actor = contenders.start_module(plane, "actors", workload.actor)
        actor.wait_until(lambda: actors.READY in actor.output())


def _warm_up(plane, workload, contender):
    """Let the scheduler try the waiting pods. Returns the decisions that this took."""
    if workload.arrival is Arrival.BACKLOG:
        return Decisions()
    while contender.attempts() < workload.waiting:
        contender.process.check()
        time.sleep(0.5)
    settle(contender.process, plane.api_server)
    earlier = contender.decisions()
    if workload.arrival is Arrival.HELD:
        contender.process.send_signal(signal.SIGSTOP)
        plane.api.create_all(workload.timed_pods())
        _start_actor(plane, workload)
        contender.process.send_signal(signal.SIGCONT)
    return earlier


def _measure(plane, workload, contender, stopwatch, earlier):
    steady = workload.arrival is Arrival.STEADY
    watched = {"scheduler": contender.process, "server": plane.api_server, "etcd": plane.etcd}

    def cpu():
        used = {name: cpu_seconds(process) for name, process in watched.items()}
        return {**used, "harness": time.process_time()}

    if not steady:
        _wait(stopwatch.started, plane, stopwatch)
    cpu_before = cpu()
    # Whatever was decided before the clock started is put on the clock.
    at_start = contender.decisions()
    head_start = at_start.seconds - earlier.seconds
    created_at = _create_steadily(plane.api, workload) if steady else {}
    _wait(stopwatch.finished, plane, stopwatch)
    last_event, missing = _wait_for_events(plane.api, workload)
    cpu_after, decided = cpu(), contender.decisions()

    start = stopwatch.start - head_start
    seconds = max(stopwatch.bound_at.values()) - start
    measures = {
        "pods_a_second": (workload.pods - 1) / seconds,
        "with_events": (workload.pods - 1) / (last_event - start),
        "peak_mib": contender.peak_mebibytes(),
        "head_start_seconds": head_start,
        "head_start_pods": at_start.count - earlier.count,
        "missing_events": missing,
    }
    for name, before in cpu_before.items():
        measures[f"{name}_cpu_ms"] = 1000 * (cpu_after[name] - before) / workload.pods
    if decided.count:
        measures["decision_ms"] = 1000 * (decided.seconds - earlier.seconds) / workload.pods
    if steady:
        waits = [1000 * (stopwatch.bound_at[name] - at) for name, at in created_at.items()]
        percentiles = statistics.quantiles(waits, n=100, method="inclusive")
        measures |= {"p50_ms": percentiles[49], "p99_ms": percentiles[98]}

    problems = [f"{missing} pods have no Scheduled event"] if missing else []
    # One slow first decision, or a few quick ones while connections open, cannot be helped.
    if measures["head_start_pods"] > _HEAD_START_PODS and head_start > _HEAD_START_SHARE * seconds:
        problems.append(f"it spent {head_start:.2f} s deciding before the clock started")
    return measures, problems


def _wait(event, plane, stopwatch):
    bound, since = 0, time.monotonic()
    while not event.wait(0.5):
        plane.processes.check()
        if len(stopwatch.bound_at) > bound:
            bound, since = len(stopwatch.bound_at), time.monotonic()
        elif time.monotonic() - since > _STALL_SECONDS:
            raise BerthError(f"it stopped after {bound} pods")


def _create_steadily(api, workload):
    """Returns when each pod's creation was asked for. A slow answer delays no other pod."""
    created_at, requests = {}, []
    with ThreadPoolExecutor(16) as pool:
        began = time.monotonic()
        for index, pod in enumerate(workload.timed_pods()):
            time.sleep(max(0, began + index / STEADY_RATE - time.monotonic()))
            created_at[pod["metadata"]["name"]] = time.monotonic()
            requests.append(pool.submit(api.create, pod))
    for request in requests:
        request.result()
    return created_at


def _wait_for_events(api, workload):
    """When the last event was stored, and how many pods are left with no Scheduled event."""
    count, changed = -1, time.monotonic()
    missing, checked = workload.pods, None
    while missing and time.monotonic() - changed < _EVENT_STALL_SECONDS:
        # Counting is cheap. Reading the events is not, so that waits until they stop coming.
        page = api.request("GET", api.path("events") + "?limit=1")
        total = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
        if total != count:
            count, changed = total, time.monotonic()
        elif checked != count and time.monotonic() - changed > 0.3:
            events = api.each("events", "default", fields="reason=Scheduled")
            missing = workload.pods - len({event["involvedObject"]["name"] for event in events})
            checked = count
        time.sleep(0.05)
    return changed, missing


def _invalid_placements(api, workload, contender):
    nodes = [shapes.node(index) for index in range(workload.nodes)]
    # Listing the residents would take longer than the run, and nothing may touch them.
    query = f"?resourceVersion=0&labelSelector=!{shapes.RESIDENT}"
    pods = api.request("GET", api.path("pods") + query)["items"]
    hosts = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
    for name in map(shapes.timed_name, range(workload.pods)):
        if not hosts.get(name):
            yield f"{name} is not bound"
    everyone = itertools.chain(pods, workload.resident_pods())
    yield from checks.overcommitted(checks.room_left(nodes, everyone))
    yield from checks.broken_rules(nodes, pods)
    for claim in api.each("persistentvolumeclaims"):
        name, annotations = claim["metadata"]["name"], claim["metadata"].get("annotations", {})
        if annotations.get(shapes.SELECTED_NODE) != hosts[name]:
            yield f"{name} is not on the node of its volume"
    if workload.scenery is shapes.victims and contender != KUBE:
        evicted = shapes.VICTIMS_A_NODE * workload.nodes + workload.pods - len(pods)
        if evicted != shapes.VICTIMS_NEEDED * workload.pods:
            yield f"{evicted} pods were evicted for {workload.pods} that need three each"
