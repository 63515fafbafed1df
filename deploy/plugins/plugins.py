"""Your plugins go here. See docs/plugins.md."""

import berth


@berth.filter(reason="node(s) are spot instances")
def no_spot_for_databases(pod: berth.Pod, node: berth.Node) -> bool:
    return pod.labels.get("tier") != "db" or node.labels.get("lifecycle") != "spot"
