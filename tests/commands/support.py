"""The plans of drain-plan and rebalance, over plain objects."""

import msgspec

from berth_scheduler.commands.drain.plan import plan_drain
from berth_scheduler.commands.rebalance.movable import Scope
from berth_scheduler.commands.rebalance.plan import plan_rebalance
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.owners import Owners
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.state.cluster import Cluster
from tests.support.world import profiles_with


def owners_of(objects):
    objects_by_kind = {"Pod": {}}
    for obj in objects:
        objects_by_kind.setdefault(obj["kind"], {})[key_of(Kind.POD, obj)] = msgspec.json.encode(
            obj
        )
    return Owners(objects_by_kind, Admission())


def cluster_of(objects):
    cluster = Cluster()
    for obj in objects:
        if obj["kind"] in set(Kind):
            cluster.apply(Kind(obj["kind"]), obj)
    return cluster


def _planned(objects, plugins, plan):
    cluster = cluster_of(objects)
    pods, nodes = dict(cluster.pods), [each.unschedulable for each in cluster.nodes]
    made = plan(cluster, profiles_with(plugins), owners_of(objects))
    assert cluster.pods == pods
    assert [each.unschedulable for each in cluster.nodes] == nodes
    return made


def drain(names, *objects, plugins=()):
    return _planned(objects, plugins, lambda c, *rest: plan_drain(c, names.split(), *rest))


def rebalance(*objects, plugins=(), namespace=None, max_moves=100, **options):
    scope = Scope(namespace, ["berth"], max_moves, **options)
    return _planned(objects, plugins, lambda *given: plan_rebalance(*given, scope))
