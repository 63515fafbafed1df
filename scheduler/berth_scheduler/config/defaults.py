"""kube-scheduler's default profile, in its order."""

from collections.abc import Sequence

from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.profile import Profile
from berth_scheduler.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from berth_scheduler.plugins.image_locality import ImageLocality
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.plugins.node_unschedulable import NodeUnschedulable
from berth_scheduler.plugins.node_volume_limits import NodeVolumeLimits
from berth_scheduler.plugins.pod_topology_spread import PodTopologySpread
from berth_scheduler.plugins.scheduling_gates import SchedulingGates
from berth_scheduler.plugins.taint_toleration import TaintToleration
from berth_scheduler.plugins.volume_binding import VolumeBinding
from berth_scheduler.plugins.volume_restrictions import VolumeRestrictions
from berth_scheduler.plugins.volume_zone import VolumeZone

DEFAULT_PLUGINS: tuple[type[Plugin], ...] = (
    SchedulingGates,
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    NodeResourcesBalancedAllocation,
    ImageLocality,
)


def default_profile(name: str = "berth", extra: Sequence[Plugin] = ()) -> Profile:
    return Profile.of(name, [*(plugin() for plugin in DEFAULT_PLUGINS), *extra])
