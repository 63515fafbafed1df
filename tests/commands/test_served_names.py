"""Every command learns from the Lease whether Berth has taken kube-scheduler's name."""

import json

import pytest

from berth_scheduler.commands import bind
from berth_scheduler.commands.drain import run as drain
from berth_scheduler.commands.explain import run as explain
from berth_scheduler.commands.simulate import run as simulate
from berth_scheduler.config import load_policy
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import node, pod
from tests.support.manifests import DEPLOY
from tests.support.workloads import workload


@pytest.mark.parametrize("served", ["berth", "berth,default-scheduler"])
def test_half_a_gang_runs_only_under_kube_scheduler(cluster, api, tmp_path, served):
    crd, policy, credentials = (
        DEPLOY / "gangs/podgroup.yaml",
        load_policy(),
        Credentials(cluster.kubeconfig),
    )
    cluster.kubectl("apply", "-f", crd)
    cluster.kubectl("wait", "--for=condition=Established", "-f", crd)
    marks = {SCHEDULER_NAMES: served, POLICY_HASH: policy.hash}
    api.create({"kind": "Lease", "metadata": {"name": "berth", "annotations": marks}})
    api.create(node("small", cpu=2))
    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "g"},
    }
    api.create(group | {"spec": {"minMember": 2}})
    options = {"cpu": 2, "labels": {GANG_LABEL: "g"}, "scheduler": "default-scheduler"}
    manifest, *running = workload("job", "old old", **options)
    alone = served == "berth"

    def saved(*objects):
        (tmp_path / "in.json").write_text(json.dumps({"kind": "List", "items": objects}))
        return [tmp_path / "in.json"]

    try:
        (result,) = simulate.run(saved(manifest), [("", policy)], credentials=credentials)
        assert result.placed == alone
        assert any("default-scheduler, which ignores it" in note for note in result.notes) == alone
        plan = drain.run(
            ["old"], policy, files=saved(node("old"), manifest, *running), credentials=credentials
        )
        assert sum(each.fate == "moves" for each in plan.pods) == alone
        api.create_all([pod("m0", **options), pod("m1", **options)])
        assert (not explain.run("default", "m0", policy, credentials).gang) == alone
        assert bind.run("default/m0", "small", policy, credentials, dry_run=True).allowed == alone
    finally:
        api.delete("podgroups")
