"""Rebalancing on random clusters, with the engine placing each replacement as it likes."""

import copy
from collections import Counter
from random import Random

import pytest

from tests.commands.support import drain, rebalance
from tests.support.builders import HOSTNAME, ZONE, node, taint
from tests.support.workloads import READY, workload
from tests.support.world import World, apart, near, spread

MOST_MOVES = 200


class Site:
    """Objects, a scheduler, and controllers that replace evicted pods."""

    def __init__(self, objects, rng):
        self.rng = rng
        self.world = World(*objects, seed=rng.random())

    @property
    def objects(self):
        return list(self.world.objects.values())

    def of(self, kind):
        return [obj for obj in self.objects if obj["kind"] == kind]

    def replicas(self):
        pods = self.of("Pod")
        return Counter(p["metadata"]["labels"]["app"] for p in pods if p["spec"].get("nodeName"))

    def carry_out(self, move):
        world, name = self.world, move.pod.partition("/")[2]
        old = next(pod for pod in self.of("Pod") if pod["metadata"]["name"] == name)
        assert self.replicas()[old["metadata"]["labels"]["app"]] >= 2
        new = copy.deepcopy(old)
        del new["spec"]["nodeName"]
        new["metadata"] |= {"name": f"{name}x", "uid": f"{name}x"}
        new["status"] = READY
        lingers = self.rng.random() < 0.5
        if lingers:
            world.apply(old | {"metadata": old["metadata"] | {"deletionTimestamp": "now"}})
        else:
            world.delete(name)
        world.apply(new)
        world.run()
        assert world.node_of(f"{name}x") in move.to
        assert world.victims() == []
        if lingers:
            world.delete(name)

    def settle(self):
        """Rebalance until nothing is proposed, and return the number of moves."""
        before = self.replicas()
        for count in range(MOST_MOVES):
            plan = rebalance(*self.objects, max_moves=1)
            if not plan.moves:
                return count
            violations, excess = self.measure()
            self.carry_out(plan.moves[0])
            assert self.measure() < (violations, excess)
            assert self.replicas() == before
        raise AssertionError("rebalancing does not end")

    def measure(self):
        """Affinity violations and excess skew, counted the slow way."""
        labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in self.of("Node")}
        pods = self.of("Pod")

        def suits(spec, name):
            return spec.get("nodeSelector", {}).items() <= labels[name].items()

        def domains(term, but=None):
            return [
                labels[pod["spec"]["nodeName"]][term["topologyKey"]]
                for pod in pods
                if pod is not but
                and pod["metadata"]["labels"] == term["labelSelector"]["matchLabels"]
            ]

        violations = excess = 0
        for pod in pods:
            spec = pod["spec"]
            met = suits(spec, spec["nodeName"])
            for side, terms in spec.get("affinity", {}).items():
                ((term,),) = terms.values()
                beside = labels[spec["nodeName"]][term["topologyKey"]] in domains(term, but=pod)
                met &= beside == (side == "podAffinity")
            violations += not met
        for owner in self.of("ReplicaSet"):
            template = owner["spec"]["template"]
            own = [p for p in pods if p["metadata"]["labels"] == template["metadata"]["labels"]]
            for rule in template["spec"].get("topologySpreadConstraints", ()):
                counts = Counter()
                for name in labels:
                    if suits(template["spec"], name):
                        hosted = sum(pod["spec"]["nodeName"] == name for pod in own)
                        counts[labels[name][rule["topologyKey"]]] += hosted
                gaps = (a - b - rule["maxSkew"] for a in counts.values() for b in counts.values())
                excess += sum(gap for gap in gaps if gap > 0)
        return violations, excess


def random_nodes(rng, roomy):
    zones = "abcd"[: rng.randint(2, 4)]
    return [
        node(
            f"{zone}{number}",
            zone=zone,
            cpu=64 if roomy else rng.randint(2, 8),
            labels={"disk": "ssd"} if number == 0 or rng.random() < 0.5 else {},
            taints=[taint("closed")] if not roomy and rng.random() < 0.15 else None,
        )
        for zone in zones
        for number in range(rng.randint(1, 3))
    ]


def lopsided(rng, nodes):
    names = rng.sample([each["metadata"]["name"] for each in nodes], rng.randint(1, 2))
    return " ".join(rng.choices(names, k=rng.randint(2, 8)))


def tangled(rng):
    """Tight nodes, and rules that pull against each other."""
    objects = nodes = random_nodes(rng, roomy=False)
    for index in range(rng.randint(2, 5)):
        own, keys = {"app": f"w{index}"}, rng.sample([ZONE, HOSTNAME], rng.randint(0, 2))
        other = {"app": f"w{rng.randrange(index)}"} if index else None
        key = rng.choice([ZONE, HOSTNAME])
        rules = [
            None,
            None,
            apart(own, key),
            other and near(other, key),
            other and apart(other, key),
        ]
        objects = objects + workload(
            f"w{index}",
            lopsided(rng, nodes),
            cpu=rng.choice(["100m", "500m", 1]),
            priority=rng.choice([0, 10]),
            affinity=rng.choice(rules),
            node_selector=rng.choice([None, None, {"disk": "ssd"}]),
            topology_spread_constraints=[
                spread(own, key, rng.random() < 0.5, rng.randint(1, 2)) for key in keys
            ],
        )
    return objects


@pytest.mark.parametrize("seed", range(40))
def test_planted_imbalances_are_mended(seed):
    rng = Random(seed)
    objects = nodes = random_nodes(rng, roomy=True)
    for index in range(rng.randint(1, 4)):
        rule = spread({"app": f"w{index}"}, rng.choice([ZONE, HOSTNAME]), skew=rng.randint(1, 2))
        objects = objects + workload(
            f"w{index}",
            lopsided(rng, nodes),
            cpu="100m",
            node_selector=rng.choice([None, {"disk": "ssd"}]),
            topology_spread_constraints=[rule],
        )
    site = Site(objects, rng)
    planted = site.measure() != (0, 0)
    assert bool(site.settle()) == planted
    assert site.measure() == (0, 0)


def test_every_move_helps_and_rebalancing_ends():
    moves = [Site(tangled(rng), rng).settle() for rng in map(Random, range(80))]
    assert sum(map(bool, moves)) > 50


def test_a_drain_plan_accounts_for_every_pod_and_overfills_no_node():
    verdicts = set()
    for rng in map(Random, range(25)):
        objects = tangled(rng)
        pods = {f"default/{o['metadata']['name']}": o for o in objects if o["kind"] == "Pod"}
        hosts = {key: pod["spec"]["nodeName"] for key, pod in pods.items()}
        drained = rng.choice(sorted(hosts.values()))
        plan = drain(drained, *objects)
        verdicts.add(plan.safe)
        own = {each.pod for each in plan.pods if not each.preempted_by}
        assert own == {key for key, host in hosts.items() if host == drained}
        hosts |= {each.pod: each.to for each in plan.pods}
        assert drained not in hosts.values()
        assert plan.safe == all(hosts.values())
        site = World(*(obj for obj in objects if obj["kind"] == "Node"))
        site.apply(*(p | {"spec": p["spec"] | {"nodeName": hosts[k]}} for k, p in pods.items()))
        free = site.cluster.nodes.free("cpu")
        assert all(free[site.cluster.nodes.row_of(each.to)] >= 0 for each in plan.pods if each.to)
    assert verdicts == {True, False}
