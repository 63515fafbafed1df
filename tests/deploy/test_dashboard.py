"""The dashboard and the alerts against a real Prometheus that scrapes a working sandbox."""

import json
import re

import pytest
import urllib3
import yaml

from berth.builders import pod_group
from berth_scheduler.model.pod import GANG_LABEL
from tests.e2e.clusters import in_sandbox
from tests.support import builders, eventually, free_port, install
from tests.support.manifests import DEPLOY, rendered

pytestmark = pytest.mark.cluster

MONITORING = DEPLOY / "monitoring"
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
SELECTORS = re.findall(r'(\w+\{job="[\w-]+")', (MONITORING / "alerts.yaml").read_text())


def monitored_jobs():
    """The job names that the ServiceMonitor yields: those of the Services that it selects."""
    (monitor,) = (each for each in rendered(MONITORING) if each["kind"] == "ServiceMonitor")
    (endpoint,) = monitor["spec"]["endpoints"]
    return [
        each["metadata"]["name"]
        for each in rendered()
        if each["kind"] == "Service"
        and monitor["spec"]["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
        and endpoint["port"] in [port["name"] for port in each["spec"]["ports"]]
    ]


@pytest.fixture(scope="module")
def query():
    with in_sandbox() as cluster:
        plane, address = cluster.plane, f"127.0.0.1:{free_port()}"
        jobs = []
        for job in monitored_jobs():
            targets = [f"127.0.0.1:{port}" for port in cluster.ports[job.removeprefix("berth-")]]
            jobs.append({"job_name": job, "static_configs": [{"targets": targets}]})
        configuration = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
        (plane.directory / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        command = [install("prometheus") / "prometheus", f"--web.listen-address={address}"]
        prometheus = plane.processes.start("prometheus", command, cwd=plane.directory)
        prometheus.wait_until(lambda: "ready to receive web requests" in prometheus.output())

        def ask(expression):
            fields = {"query": expression.replace("$__rate_interval", "10m")}
            answer = urllib3.request("GET", f"http://{address}/api/v1/query", fields=fields).json()
            if answer["status"] != "success":
                pytest.fail(answer["error"])
            return [each for each in answer["data"]["result"] if each["value"][1] != "NaN"]

        # A counter that rises before its first scrape has no rate.
        replicas = sum(len(job["static_configs"][0]["targets"]) for job in jobs)
        eventually(lambda: len(ask("up == 1")) == replicas)
        # Twice, since a rate needs a change between two scrapes.
        for turn in range(2):
            plane.api.create(builders.deployment(f"web-{turn}", replicas=5))
            plane.api.create(builders.deployment(f"pinned-{turn}", node="node-a"))
            plane.api.create(builders.pod(f"huge-{turn}", cpu=4000))
            plane.api.create(pod_group(f"gang-{turn}", 1))
            plane.api.create(builders.pod(f"member-{turn}", labels={GANG_LABEL: f"gang-{turn}"}))
            placed = f'scheduler_schedule_attempts_total{{result="scheduled"}} == {6 * turn + 6}'
            eventually(lambda placed=placed: ask(placed))
        yield ask


@pytest.mark.parametrize("expression", QUERIES, ids=range(len(QUERIES)))
def test_every_query_of_the_dashboard_returns_data(query, expression):
    eventually(lambda: query(expression), timeout=30)


@pytest.mark.parametrize("selector", sorted(set(SELECTORS)))
def test_every_metric_of_the_alerts_is_exported(query, selector):
    eventually(lambda: query(selector + "}"), timeout=30)
