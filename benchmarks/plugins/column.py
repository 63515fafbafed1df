"""A score in the column form. function.py has the same policy, node by node."""

import berth

ZONE = "topology.kubernetes.io/zone"
PRICES = {"zone-0": 1.0, "zone-1": 1.1, "zone-2": 1.2}


class PreferCheapZones(berth.Plugin):
    def score(self, pod: berth.Pod, nodes: berth.Nodes) -> berth.Scores:
        return nodes.column("thrift", lambda node: -PRICES.get(node.labels.get(ZONE), 1.3))
