"""Runs a rebalance, and tells the user how it goes."""

import sys

import msgspec

from berth_scheduler.commands.rebalance import text as rebalance_text
from berth_scheduler.commands.rebalance.apply import PlanDiverged, Rebalancer
from berth_scheduler.commands.rebalance.movable import Scope
from berth_scheduler.commands.rebalance.plan import RebalancePlan
from berth_scheduler.commands.shared.sources import note, read_live
from berth_scheduler.commands.shared.wording import counted
from berth_scheduler.config import Policy
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.text import printable


async def run(
    credentials: Credentials, policy: Policy, scope: Scope, timeout: int | None, as_json: bool
) -> bool:
    """With no `timeout` it only plans. False if it stopped because the plan did not come true."""
    async with Client(credentials) as client:
        classes = Snapshot()
        unread = await read_live(client, classes.add_live, Admission.KINDS)
        classes.admission.complete = not unread
        rebalancer = Rebalancer(client, policy, classes.admission, scope)
        doubt = await rebalancer.doubt()
        if timeout is not None and doubt:
            raise BerthError(f"nothing was evicted: {doubt}")
        for text in (doubt, *unread):
            note(text)
        if timeout is not None:
            return await _apply(rebalancer, scope, timeout, as_json)
        plan = await rebalancer.preview()
    if as_json:
        print(msgspec.json.encode(plan).decode())
    else:
        print(rebalance_text.render(plan, scope.max_moves, applying=False))
    return True


async def _apply(rebalancer: Rebalancer, scope: Scope, timeout: int, as_json: bool) -> bool:
    stream = sys.stderr if as_json else sys.stdout

    def say(text: str) -> None:
        print(printable(text), file=stream, flush=True)

    def planned(plan: RebalancePlan) -> None:
        print(rebalance_text.render(plan, scope.max_moves, applying=True), file=stream, flush=True)

    stopped = ""
    try:
        await rebalancer.apply(timeout, planned, say)
    except PlanDiverged as departure:
        stopped = str(departure)
    made = counted(len(rebalancer.steps), "move")
    if stopped:
        say(f"Stopped after {made}: {stopped}")
    elif rebalancer.steps:
        say(f"Made {made}.")
    if as_json:
        moves = [
            msgspec.to_builtins(move) | {"replacement": replacement, "landedOn": node}
            for move, replacement, node in rebalancer.steps
        ]
        print(msgspec.json.encode({"moves": moves, "stopped": stopped}).decode())
    return not stopped
