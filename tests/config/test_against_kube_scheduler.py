"""Merging, checked against the plugin lists that the real kube-scheduler starts with."""

import json
import re
from random import Random

import pytest

from berth_scheduler.config import load_policy, policy_of
from berth_scheduler.config.merging import MULTI_POINT, POINTS, merge
from berth_scheduler.config.registry import builtins
from berth_scheduler.errors import BerthError
from tests.support.policies import entries, with_args, with_plugins

KNOWN = {name: known for name, known in builtins().items() if known.upstream}


def start(cluster, folder, config):
    """kube-scheduler's exit status, its log, and the configuration that it wrote."""
    written = folder / "written.yaml"
    process = cluster.start_kube_scheduler(f"--write-config-to={written}", "-v=2", config=config)
    return process.wait(120), process.output(), written


def random_plugins(rng):
    plugins = {}
    for point in rng.sample([MULTI_POINT, MULTI_POINT, "score", "score", "filter", *POINTS], 4):
        names = [name for name, known in KNOWN.items() if point in (MULTI_POINT, *known.points)]
        disabled, enabled = (rng.sample(names, rng.randint(0, len(names))) for _ in range(2))
        plugins[point] = {
            "disabled": entries("*") if rng.random() < 0.2 else entries(*disabled[:3]),
            "enabled": entries(**{name: rng.choice((0, 0, 1, 4, 9)) for name in enabled}),
        }
    return plugins


def test_random_profiles_merge_alike_and_the_written_file_loads(bare_cluster, tmp_path):
    rng, profiles, ours = Random(0), [], []
    while len(profiles) < 200:
        plugins = random_plugins(rng)
        try:
            ours.append(merge(plugins, KNOWN, ()))
        except BerthError:
            continue
        # All profiles must spell their queueSort alike.
        plugins["queueSort"] = {"disabled": entries("*"), "enabled": entries("PrioritySort")}
        profiles.append({"schedulerName": f"p{len(profiles)}", "plugins": plugins})

    status, log, written = start(bare_cluster, tmp_path, {"profiles": profiles})

    assert status == 0, log[-2000:]
    started = map(json.loads, re.findall(r"work with those plugins\" Plugins=(.*)", log))
    for profile, merged, theirs in zip(profiles, ours, started, strict=True):
        for point in POINTS:
            listed = theirs[point[0].upper() + point[1:]]["Enabled"] or []
            assert list(merged[point]) == [each["Name"] for each in listed], (point, profile)
        scores = theirs["Score"]["Enabled"] or []
        assert merged["score"] == {each["Name"]: each["Weight"] for each in scores}, profile
    assert load_policy(written).hash == policy_of({"profiles": profiles}).hash


def test_its_defaults_are_ours_and_do_not_take_over(bare_cluster, tmp_path):
    _, _, written = start(bare_cluster, tmp_path, {"leaderElection": {}})
    assert load_policy(written).hash == load_policy().hash
    with pytest.raises(BerthError, match="default-scheduler"):
        load_policy(written).refuse_takeover()
    with pytest.raises(BerthError, match="resourceName kube-scheduler"):
        load_policy(written, scheduler_names=["berth"]).refuse_takeover()


@pytest.mark.parametrize(
    "config",
    [
        with_plugins(score={"enabled": entries("ImageLocality", "ImageLocality")}),
        with_plugins(permit={"enabled": entries("NodePorts")}),
        with_plugins(bind={"disabled": entries("*")}),
        with_args("NodeResourcesBalancedAllocation", resources=entries(cpu=2)),
        with_args("NodeResourcesFit", ignoredResourceGroups=["a/b"]),
        with_args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0),
        with_args("VolumeBinding", shape=[{"utilization": 0, "score": 1}]),
    ],
)
def test_both_refuse(bare_cluster, tmp_path, config):
    assert start(bare_cluster, tmp_path, config)[0] == 1
    with pytest.raises(BerthError):
        policy_of(config)
