"""The examples, the docs' listings and PackAccelerators."""

import runpy
import subprocess
import sys
import time
from collections import Counter

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from berth.testing import Pending, Scheduler, node, pod
from berth_scheduler.config import load_policy
from berth_scheduler.plugins.pack_accelerators import PackAccelerators
from tests.support import eventually, free_port, install
from tests.support.policies import EXAMPLES, save_listings, weights

GPU = "nvidia.com/gpu"


def example(file, name):
    return runpy.run_path(str(EXAMPLES / file))[name]


def test_the_listings_of_the_docs(tmp_path):
    save_listings("plugins.md", tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "test_plugins.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "7 passed" in done.stdout, done.stdout
    policy = load_policy(tmp_path / "cheap.yaml", [str(tmp_path / "cheap.py")])
    assert weights(policy.profiles[0])["prefer_cheap"] == 10


@pytest.mark.long
def test_the_listings_of_the_docs_pass_strict_mypy(tmp_path):
    save_listings("plugins.md", tmp_path)
    plugins = [each.name for each in tmp_path.glob("*.py") if not each.name.startswith("test_")]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", *plugins],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_databases_stay_off_spot_nodes():
    spot = node("spot", labels={"karpenter.sh/capacity-type": "spot"})
    scheduler = Scheduler(example("no_spot.py", "no_spot_for_databases"), [spot])
    assert scheduler.place(pod("web")) == "spot"
    with pytest.raises(Pending, match=r"1 node\(s\) are spot instances"):
        scheduler.place(pod("db", labels={"tier": "db"}))
    scheduler.add(node("steady"))
    assert scheduler.place(pod("db", labels={"tier": "db"})) == "steady"


@pytest.mark.parametrize("plugin", [PackAccelerators, example("pack_gpus.py", "PackGpus")])
def test_gpu_pods_pack_and_the_rest_spread(plugin):
    nodes = [node(name, cpu=64, memory="256Gi", resources={GPU: 8}) for name in "abcd"]
    scheduler = Scheduler(plugin, nodes)
    small = [pod(f"gpu-{i}", cpu=1, memory="4Gi", resources={GPU: 1}) for i in range(8)]
    assert len({scheduler.place(each) for each in small}) == 1
    web = Counter(scheduler.place(pod(f"web-{i}", cpu=4, memory="16Gi")) for i in range(14))
    assert sorted(web.values()) == [2, 4, 4, 4]  # The GPU pods weigh as much as two of these.
    assert len({scheduler.place(pod(f"big-{i}", resources={GPU: 8})) for i in range(3)}) == 3


def test_other_pods_lean_away_from_accelerators_without_piling_up():
    scheduler = Scheduler(PackAccelerators, [node("gpu", resources={GPU: 8}), node("plain")])
    placed = [scheduler.place(pod(f"p{i}", cpu="500m", memory="2Gi")) for i in range(8)]
    assert placed[:3] == ["plain"] * 3
    assert Counter(placed) == {"plain": 5, "gpu": 3}


@pytest.mark.cluster
def test_idle_nodes_by_a_real_prometheus(processes, tmp_path):
    registry, began = CollectorRegistry(), time.monotonic()
    seconds = Gauge("node_cpu_seconds_total", "", ["node", "mode"], registry=registry)
    for name, idle in ("busy", 0.1), ("idle", 0.9):
        seconds.labels(name, "idle").set_function(lambda i=idle: i * (time.monotonic() - began))
    exporter, _ = start_http_server(0, "127.0.0.1", registry)
    targets = [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
    jobs = [{"job_name": "nodes", "scrape_interval": "200ms", "static_configs": targets}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": jobs}))
    address = f"127.0.0.1:{free_port()}"
    command = [install("prometheus") / "prometheus", f"--web.listen-address={address}"]
    prometheus = processes.start("prometheus", command, cwd=tmp_path)
    config = (EXAMPLES / "prefer_idle.yaml").read_text()
    args = yaml.safe_load(config)["profiles"][0]["pluginConfig"][0]["args"]
    plugin = example("prefer_idle.py", "PreferIdle")

    def scheduler():
        nodes = [node("busy"), node("idle"), node("new")]
        return Scheduler(plugin, nodes, args=args | {"url": f"http://{address}"})

    try:
        scores = eventually(lambda: scheduler().scores(pod("p")), timeout=120)
        assert scores == {"busy": 0, "idle": 200, "new": pytest.approx(100, abs=2)}
        assert scheduler().place(pod("p")) == "idle"
    finally:
        exporter.shutdown()
        exporter.server_close()
    prometheus.stop()
    assert scheduler().scores(pod("p")) == {}
