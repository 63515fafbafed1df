"""Prefer the nodes whose CPUs are idle in fact, whatever their pods request.

berth run --plugin examples/plugins/prefer_idle.py --config examples/plugins/prefer_idle.yaml
"""

import json
import math
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np

import berth

IDLE_SHARE = 'avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[5m]))'


class PreferIdle(berth.Plugin):
    weight = 2

    def __init__(self, url: str, query: str = IDLE_SHARE, refresh_seconds: float = 30) -> None:
        """`query` gives a number for each `node` label. Higher is better."""
        self.url = f"{url.rstrip('/')}/api/v1/query?{urlencode({'query': query})}"
        self.refresh_seconds = refresh_seconds

    def refresh(self) -> tuple[float, dict[str, float]]:
        with urlopen(self.url, timeout=10) as response:
            samples = json.load(response)["data"]["result"]
        values = {each["metric"]["node"]: float(each["value"][1]) for each in samples}
        idle = {name: value for name, value in values.items() if math.isfinite(value)}
        if not idle:
            raise LookupError("the query matched no node")
        return time.monotonic(), idle

    def score(self, pod: berth.Pod, nodes: berth.Nodes) -> berth.Scores:
        fetched, idle = self.refreshed

        def column(everyone: berth.Nodes) -> berth.Scores:
            typical = sum(idle.values()) / len(idle)  # For a node too new to have metrics.
            return np.array([idle.get(node.name, typical) for node in everyone])

        return nodes.memo((self, fetched), column)
