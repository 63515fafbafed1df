"""On random clusters Berth decides as the real kube-scheduler does, and a slip would show."""

import os
from collections import Counter
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from berth_scheduler.config.defaults import DEFAULT_PLUGINS
from berth_scheduler.engine.preemption import search as preemption
from berth_scheduler.model.groups import BudgetWire
from berth_scheduler.model.storage import CsiNodeWire
from berth_scheduler.plugins import image_locality
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.plugins.pod_topology_spread import PodTopologySpread
from berth_scheduler.state.cluster import Cluster
from tests.parity import tally
from tests.parity.generator import WAITING, Scenario
from tests.parity.generator.profiles import SCORES
from tests.parity.replay import mismatches

QUICK = range(16)
LONG = range(10_000 // WAITING)
PLUGINS = {plugin.name: plugin for plugin in DEFAULT_PLUGINS}
REGRESSIONS = sorted(Path(__file__).with_name("regressions").glob("*.yaml"))


def compare(oracle, seeds):
    counts, failures = Counter(), []
    used = Cluster()
    for seed in seeds:
        recording = oracle.recording(seed)
        counts += tally.tally(recording)
        # Later mismatches may only follow from the first.
        if found := mismatches(recording):
            failures.append(f"seed {seed}: {found[0]}")
        elif found := mismatches(recording, used):
            failures.append(f"seed {seed}, only on state left by the seeds before: {found[0]}")
    assert not failures, "\n".join([*failures, "Shrink one: python -m tests.parity.shrink SEED"])
    return counts


def test_quick_set(oracle):
    counts = compare(oracle, QUICK)
    assert counts["attempts"] == len(QUICK) * WAITING
    assert [name for name in [*tally.PLUGINS, "preemptions"] if not counts[name]] == []


@pytest.mark.long
@pytest.mark.timeout(0)
def test_ten_thousand_attempts(oracle):
    first = int(os.environ.get("FIRST_SEED", 0))
    counts = compare(oracle, [first + seed for seed in LONG])
    print("", *(f"{count:6} {name}" for name, count in sorted(counts.items())), sep="\n")
    assert counts["attempts"] >= 10_000
    assert counts["preemptions"] >= 500
    assert {name: counts[name] for name in tally.PLUGINS if counts[name] < 300} == {}


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(oracle, path):
    config, *objects = yaml.safe_load_all(path.read_text())
    recording = oracle.ask(Scenario(objects, config["profiles"]))
    assert recording.verdicts
    assert mismatches(recording) == []


def noticed(oracle, what=""):
    """Whether the quick set shows a mismatch, of one kind or of any."""
    found = (mismatch for seed in QUICK for mismatch in mismatches(oracle.recording(seed)))
    return any(what in mismatch.what for mismatch in found)


@pytest.mark.parametrize("name", SCORES)
def test_a_wrong_weight_is_noticed(oracle, monkeypatch, name):
    monkeypatch.setattr(PLUGINS[name], "weight", PLUGINS[name].weight + 1)
    assert noticed(oracle, f"{name} scores")


@pytest.mark.parametrize("name", tally.FILTERS)
def test_a_missing_filter_is_noticed(oracle, monkeypatch, name):
    monkeypatch.setattr(PLUGINS[name], "prepare", lambda *_: None)
    assert noticed(oracle, "feasible nodes")


OFF_BY_ONE = {
    "pod slots": (NodeResourcesFit, "needs", lambda needs: {**needs, "pods": 2}),
    "maxSkew": (
        PodTopologySpread,
        "constraints",
        lambda found: [replace(c, max_skew=c.max_skew + c.hard) for c in found],
    ),
    "volume limit": (
        CsiNodeWire,
        "read",
        lambda node: replace(node, limits={name: n + 1 for name, n in node.limits.items()}),
    ),
    "disruption budget": (BudgetWire, "read", lambda b: replace(b, allowed=b.allowed + 1)),
    "image score": (image_locality, "percent", lambda scores: scores + (scores > 0)),
    "victims": (preemption, "_victims", lambda victims: victims[:-1]),
}


@pytest.mark.parametrize("slip", OFF_BY_ONE)
def test_an_off_by_one_is_noticed(oracle, monkeypatch, slip):
    owner, name, spoil = OFF_BY_ONE[slip]
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: spoil(right(*args, **options)))
    assert noticed(oracle)
