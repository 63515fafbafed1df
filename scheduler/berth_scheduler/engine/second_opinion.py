"""What Berth makes of a bind that another scheduler has made."""

from typing import Literal, NamedTuple

from berth_scheduler.engine.attempt import candidates
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

Grade = Literal["best", "feasible", "refused"]


class Opinion(NamedTuple):
    grade: Grade
    reason: str = ""


def opinion_of(profile: Profile, pending: Pod, node_name: str, cluster: Cluster) -> Opinion:
    """`pending` is the pod as it was before the bind. It changes nothing."""
    row = cluster.nodes.row_of(node_name)
    if row is None:
        return Opinion("refused", "there is no such node")
    with cluster.trial():
        cluster.put_pod(pending)
        try:
            if held := profile.holds_back(pending):
                return Opinion("refused", held)
            verdict = Filters(profile, pending, cluster).judge()
            reasons = [o.rejection.reason for o in verdict.objections if o.rejection.mask[row]]
            if reasons:
                return Opinion("refused", ", ".join(dict.fromkeys(reasons)))
            best = candidates(profile, pending, cluster, verdict)
        except PluginError as error:
            return Opinion("refused", str(error))
        return Opinion("best" if best is not None and row in best else "feasible")
