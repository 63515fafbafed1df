"""Cutting a scenario down to the little that still shows a mismatch.

`python -m tests.parity.shrink SEED` prints the result as YAML, for the folder `regressions`.
"""

import copy
import sys

import yaml

from berth_scheduler.errors import BerthError
from tests.parity import generator
from tests.parity.oracle import Oracle
from tests.parity.replay import mismatches

# Without its start time, a pod's place among victims would be left to chance.
_NEEDED = {"name", "namespace", "nodeName", "schedulerName", "startTime", "image"}


def shrink(scenario, still_fails):
    """Drop objects, in ever smaller batches, and then fields, for as long as `still_fails`."""
    scenario = copy.deepcopy(scenario)
    items = scenario.objects
    batch = len(items)
    while batch > 1:
        batch = (batch + 1) // 2
        for start in reversed(range(0, len(items), batch)):
            dropped = items[start : start + batch]
            del items[start : start + batch]
            if not still_fails(scenario):
                items[start:start] = dropped
    _prune(scenario.profiles, lambda: still_fails(scenario))
    for item in items:
        for part in ["metadata", "spec", "status"]:
            _prune(item.get(part), lambda: still_fails(scenario))
    return scenario


def _prune(value, still_fails):
    if isinstance(value, dict):
        for key in value.keys() - _NEEDED:
            part = value.pop(key)
            if not still_fails():
                value[key] = part
                _prune(part, still_fails)
    elif isinstance(value, list):
        for index in reversed(range(len(value))):
            part = value.pop(index)
            if not value or not still_fails():
                value.insert(index, part)
                _prune(part, still_fails)


def main(seed):
    with Oracle() as oracle:
        found = mismatches(oracle.recording(seed))
        if not found:
            sys.exit(f"seed {seed} shows no mismatch")

        def still_fails(scenario):
            try:
                again = mismatches(oracle.ask(scenario))
            except BerthError:
                return False
            return any((m.pod, m.what) == (found[0].pod, found[0].what) for m in again)

        small = shrink(generator.scenario(seed), still_fails)
        print(f"# {found[0]}")
        print(yaml.safe_dump_all([{"profiles": small.profiles}, *small.objects]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
