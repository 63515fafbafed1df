"""The jobs that wait in a cluster, for a command that does not play their attempts."""

from collections.abc import Iterator, Mapping

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.gangs.placement import bound_together, is_ready
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


def waiting_jobs(cluster: Cluster, profiles: Mapping[str, Profile]) -> Iterator[tuple[Job, Demand]]:
    """Those that are ready to schedule, as a scheduler that has just started would rank them."""
    jobs: dict[tuple[bool, str], list[Pod]] = {}
    for pod in cluster.pods.values():
        if not (pod.node_name or pod.terminating) and is_ready(pod, profiles):
            profile = profiles[pod.spec.scheduler_name]
            if not profile.stand_in:
                is_gang = bound_together(pod, profile, cluster) != 0
                jobs.setdefault((is_gang, pod.gang if is_gang else pod.key), []).append(pod)
    for (is_gang, key), pods in jobs.items():
        demand = Demand(pods)
        if is_gang:
            needed = bound_together(pods[0], profiles[pods[0].spec.scheduler_name], cluster)
            if needed is None or needed > len(pods):
                continue
            demand = Demand(pods, needed, cluster.objects.pod_groups.all[key])
        job = Job(key, demand.priority, min(pod.created for pod in pods), 0.0, is_gang=is_gang)
        job.urgent = is_gang and bool(cluster.gangs[key].bound)
        yield job, demand
