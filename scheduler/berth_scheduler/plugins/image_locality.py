import numpy as np

from berth_scheduler.framework.contract import Plugin, Scores
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.scaling import percent
from berth_scheduler.state.nodes import Nodes

_LEAST = 23 * 2**20
_MOST_A_CONTAINER = 1000 * 2**20


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


class ImageLocality(Plugin):
    """Prefers nodes that hold the pod's images, the less so the fewer nodes do."""

    normalized = True

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        images = pod.spec.images

        def compute(everyone: Nodes) -> Scores:
            held = np.zeros(len(everyone))
            for image in images:
                rows, size = everyone.image(_tagged(image))
                held[rows] += int(size * (len(rows) / len(everyone)))
            if not held.any():
                return 0.0
            most = _MOST_A_CONTAINER * len(images)
            return percent(held.clip(_LEAST, most) - _LEAST, most - _LEAST)

        return nodes.memo(("berth/image scores", images), compute)
