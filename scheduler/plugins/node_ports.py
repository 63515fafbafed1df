from collections.abc import Iterable

from msgspec import Struct

from scheduler.model.kinds import Kind
from scheduler.model.pod import HostPort, Pod, Template
from scheduler.model.pod_spec import ANY_ADDRESS
from scheduler.model.selectors import Clue
from scheduler.plugins.changes import PodEvent, Retry, node_added
from scheduler.plugins.contract import Check, Plugin, Rejection
from scheduler.state.view import Nodes

_REASON = "node(s) didn't have free ports for the requested pod ports"


class _Clashing(Struct, frozen=True):
    ports: tuple[HostPort, ...]

    def weight(self, pod: Template) -> float:
        return any(
            (ours.protocol, ours.port) == (theirs.protocol, theirs.port)
            and (ours.address == theirs.address or ANY_ADDRESS in (ours.address, theirs.address))
            for ours in self.ports
            for theirs in pod.spec.host_ports
        )

    def clues(self) -> list[Clue]:
        return [tuple((port.protocol, port.port) for port in self.ports)]


class NodePorts(Plugin):
    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if not pod.spec.host_ports:
            return None
        clashing = _Clashing(pod.spec.host_ports)
        return lambda view: [Rejection(view.tally(clashing) > 0, _REASON, evictable=True)]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield Retry(Kind.NODE, node_added)
        yield Retry(PodEvent.REMOVED, clues=_Clashing(pod.spec.host_ports).clues())
