"""Asking the real kube-scheduler about a scenario, and keeping its answers for replay."""

import gzip
import hashlib
import re
import signal
from contextlib import ExitStack

import msgspec

from berth.sandbox.programs import KUBERNETES_VERSION, cache_directory
from tests.parity import generator, objects
from tests.parity.freezer import Freezer
from tests.support.cluster import NO_CONTROLLERS, Cluster

# Raise this when a change to the driver makes earlier recordings wrong.
_FORMAT = 3
_VERBOSITY = "schedule_one=10,default_binder=3,*preemption=5,binder=4,assume_cache=4"
_LINE = re.compile(r'^[IE]\d{4} [^\]]*\] "([^"]*)" (.*)$', re.MULTILINE)
_FIELD = re.compile(r'(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')


class Verdict(msgspec.Struct, omit_defaults=True):
    """What came of one attempt. Pods and claims are named `namespace/name`."""

    pod: str
    node: str = ""
    scores: dict[str, dict[str, int]] = {}
    """Weighted, by plugin and node. Empty unless there were several feasible nodes."""
    totals: dict[str, int] = {}
    volumes: list[str] = []
    """The volumes picked and the claims to provision."""
    reason: str = ""
    message: str = ""
    nominated: str = ""
    victims: list[str] = []


class Recording(msgspec.Struct):
    profiles: list[dict]
    objects: dict[str, list[dict]]
    """By kind, as the API server stored them."""
    verdicts: list[Verdict]
    """In the order of the attempts, each of which saw the outcome of those before it."""
    fingerprint: str = ""


class Oracle(ExitStack):
    """A context whose control plane starts with the first question that the cache cannot answer."""

    _cluster = None

    def recording(self, seed):
        """The answers for a generated scenario, from the cache if it has them."""
        scenario = generator.scenario(seed)
        question = msgspec.json.encode([_FORMAT, KUBERNETES_VERSION, scenario])
        fingerprint = hashlib.sha256(question).hexdigest()
        path = cache_directory() / "parity" / f"{seed}.json.gz"
        if path.exists():
            kept = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Recording)
            if kept.fingerprint == fingerprint:
                return kept
        recording = self.ask(scenario)
        recording.fingerprint = fingerprint
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{self._cluster.port}")
        draft.write_bytes(gzip.compress(msgspec.json.encode(recording), 1))
        draft.replace(path)
        return recording

    def ask(self, scenario):
        if not self._cluster:
            flags = [f"{NO_CONTROLLERS},StorageObjectInUseProtection", "--watch-cache=false"]
            self._cluster = self.enter_context(Cluster(flags))
        try:
            objects.create_all(self._cluster.api, scenario.objects)
            return _record(self._cluster, scenario)
        finally:
            objects.delete_all(self._cluster.api, scenario.objects)


def key_of(item):
    return f"{item['metadata'].get('namespace', 'default')}/{item['metadata']['name']}"


def is_waiting(item):
    return item.get("kind", "Pod") == "Pod" and not item["spec"].get("nodeName")


def _record(cluster, scenario):
    waiting = {key_of(item): item for item in scenario.objects if is_waiting(item)}
    with Freezer(cluster.api) as freezer:
        kubeconfig = cluster.directory / "frozen.kubeconfig"
        context = {"name": "frozen", "context": {"cluster": "frozen"}}
        server = {"name": "frozen", "cluster": {"server": freezer.url}}
        content = {"clusters": [server], "contexts": [context], "current-context": "frozen"}
        kubeconfig.write_bytes(msgspec.json.encode(content))
        config = {
            "profiles": scenario.profiles,
            "percentageOfNodesToScore": 100,
            "parallelism": 1,
            # One attempt for each pod, even after an error.
            "podInitialBackoffSeconds": 3600,
            "podMaxBackoffSeconds": 3600,
            "clientConnection": {"kubeconfig": str(kubeconfig), "contentType": "application/json"},
        }
        log = cluster.directory / "oracle" / "log"
        log.parent.mkdir(exist_ok=True)
        scheduler = cluster.start_kube_scheduler(f"--vmodule={_VERBOSITY}", config=config, log=log)
        reader = _Log(waiting)
        try:
            with log.open() as stream:
                scheduler.wait_until(lambda: reader.read(stream.read(), freezer.refusals))
        finally:
            scheduler.stop(signal.SIGKILL)
    return Recording(scenario.profiles, freezer.lists, list(reader.verdicts.values()))


class _Log:
    """Turns the scheduler's log and its status patches into verdicts."""

    def __init__(self, waiting):
        self.verdicts = {}
        self._waiting = waiting
        self._rest = ""
        self._current = None
        self._candidates = {}
        # The last status patch can arrive before the lines that precede it have been read.
        self._settled = True

    def read(self, text, refusals):
        """Take more of the log, and tell whether every pod has its verdict."""
        whole, _, self._rest = (self._rest + text).rpartition("\n")
        for event, fields in _LINE.findall(whole):
            self._note(event, {key: a or b for key, a, b in _FIELD.findall(fields)})
        for key, verdict in self.verdicts.items():
            if status := refusals.get(key):
                (condition,) = status["conditions"]
                before = self._waiting[key].get("status", {}).get("nominatedNodeName")
                verdict.reason, verdict.message = condition["reason"], condition["message"]
                verdict.nominated = status.get("nominatedNodeName", before) or ""
        done = [verdict for verdict in self.verdicts.values() if verdict.node or verdict.reason]
        return len(done) == len(self._waiting) and self._settled

    def _note(self, event, fields):
        current = self._current
        match event:
            case "Attempting to schedule pod":
                assert fields["pod"] not in self.verdicts, f"{fields['pod']} was tried twice"
                self._current = self.verdicts[fields["pod"]] = Verdict(fields["pod"])
                self._candidates = {}
                self._settled = False
            case "Plugin scored node for pod":
                scores = current.scores.setdefault(fields["plugin"], {})
                scores[fields["node"]] = int(fields["score"])
            case "Calculated node's final score for pod":
                current.totals[fields["node"]] = int(fields["score"])
            case "Pod is a potential preemption victim on node":
                self._candidates.setdefault(fields["node"], []).append(fields["pod"])
            case "the target node for the preemption is determined":
                current.victims = sorted(self._candidates[fields["node"]])
            case "Assumed object":
                current.volumes = sorted([*current.volumes, fields["cacheKey"]])
            # A pod that waits for volumes is never bound here, as nothing provisions them.
            case "BindPodVolumes" | "Attempting to bind pod to node":
                self.verdicts[fields["pod"]].node = fields["node"]
                self._settled |= fields["pod"] == current.pod
            case "Unable to schedule pod; no fit; waiting" | "Error scheduling pod; retrying":
                self._settled = True
