"""A gang as each convention writes it."""

from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import pod

PLUGINS, UPSTREAM, VOLCANO = API_VERSIONS = (
    "scheduling.x-k8s.io/v1alpha1",
    "scheduling.k8s.io/v1beta1",
    "scheduling.volcano.sh/v1beta1",
)


def is_upstream(api_version):
    return api_version.startswith("scheduling.k8s.io/")


def group(api_version, name, minimum, annotations=None, **spec):
    policy = {"schedulingPolicy": {"gang": {"minCount": minimum}}}
    return {
        "apiVersion": api_version,
        "kind": "PodGroup",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": (policy if is_upstream(api_version) else {"minMember": minimum}) | spec,
    }


def member(api_version, gang, name, **options):
    if is_upstream(api_version):
        return pod(name, scheduling_group={"podGroupName": gang}, **options)
    if api_version == VOLCANO:
        return pod(name, annotations={"scheduling.k8s.io/group-name": gang}, **options)
    return pod(name, labels={GANG_LABEL: gang}, **options)


def members(api_version, gang, count, **options):
    return [member(api_version, gang, f"{gang}-{i}", **options) for i in range(count)]
