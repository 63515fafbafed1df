"""Runs a rebalance, and tells the user how it goes."""

import sys

import msgspec

from berth.cli.options import Format
from berth.cli.sources import note, read_live
from berth.reports import rebalance_text
from scheduler.analysis.movable import Scope
from scheduler.analysis.rebalance import RebalancePlan
from scheduler.analysis.words import counted
from scheduler.errors import BerthError
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.manifests import Admission
from scheduler.manifests.snapshot import Snapshot
from scheduler.moves.rebalancing import Departure, Rebalancer
from scheduler.policy import Policy
from scheduler.text import printable


async def run(
    credentials: Credentials, policy: Policy, scope: Scope, timeout: int | None, output: Format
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
            return await _apply(rebalancer, scope, timeout, output)
        plan = await rebalancer.preview()
    if output is Format.JSON:
        print(msgspec.json.encode(plan).decode())
    else:
        print(rebalance_text.render(plan, scope.max_moves, applying=False))
    return True


async def _apply(rebalancer: Rebalancer, scope: Scope, timeout: int, output: Format) -> bool:
    stream = sys.stderr if output is Format.JSON else sys.stdout

    def say(text: str) -> None:
        print(printable(text), file=stream, flush=True)

    def planned(plan: RebalancePlan) -> None:
        print(rebalance_text.render(plan, scope.max_moves, applying=True), file=stream, flush=True)

    stopped = ""
    try:
        await rebalancer.apply(timeout, planned, say)
    except Departure as departure:
        stopped = str(departure)
    made = counted(len(rebalancer.steps), "move")
    if stopped:
        say(f"Stopped after {made}: {stopped}")
    elif rebalancer.steps:
        say(f"Made {made}.")
    if output is Format.JSON:
        moves = [
            msgspec.to_builtins(move) | {"replacement": replacement, "landedOn": node}
            for move, replacement, node in rebalancer.steps
        ]
        print(msgspec.json.encode({"moves": moves, "stopped": stopped}).decode())
    return not stopped
