"""Keep databases off spot nodes.

berth run --plugin examples/plugins/no_spot.py
"""

import berth

SPOT_LABELS = {
    "lifecycle": "spot",
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


@berth.filter(reason="node(s) are spot instances", cache=True)
def no_spot_for_databases(pod: berth.Pod, node: berth.Node) -> bool:
    if pod.labels.get("tier") != "db":
        return True
    return all(node.labels.get(key) != value for key, value in SPOT_LABELS.items())
