"""How often each plugin made a difference, counted from kube-scheduler's own answers.

A filter is credited only when kube-scheduler names its reason, which it does for pods that fit
nowhere. It rejects nodes in many more attempts than that.
"""

from collections import Counter

from tests.parity.generator.profiles import SCORES

# NodeName is absent: a pod that names its node never reaches a scheduler.
FILTERS = {
    "NodeUnschedulable": ["were unschedulable"],
    "TaintToleration": ["untolerated taint"],
    "NodeAffinity": ["node affinity/selector", "scheduler-enforced", "[NodeAffinity]"],
    "NodePorts": ["free ports"],
    "NodeResourcesFit": ["Insufficient", "Too many pods"],
    "VolumeRestrictions": ["no available disk", "ReadWriteOncePod"],
    "NodeVolumeLimits": ["max volume count"],
    "VolumeBinding": ["PersistentVolume's node affinity", "volumes to bind", "free storage"],
    "VolumeZone": ["volume zone"],
    "PodTopologySpread": ["topology spread"],
    "InterPodAffinity": ["affinity rules"],
}
PLUGINS = [f"{name} rejects" for name in FILTERS] + [f"{name} tells apart" for name in SCORES]


def tally(recording):
    counts = Counter()
    for verdict in recording.verdicts:
        counts["attempts"] += 1
        counts["preemptions"] += bool(verdict.victims)
        counts["volumes picked or provisioned"] += bool(verdict.volumes)
        reasons = verdict.message.partition("preemption: ")[0]
        for name, texts in FILTERS.items():
            counts[f"{name} rejects"] += any(text in reasons for text in texts)
        for name, scores in verdict.scores.items():
            counts[f"{name} tells apart"] += len(set(scores.values())) > 1
    return counts
