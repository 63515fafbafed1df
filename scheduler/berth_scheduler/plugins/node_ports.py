from collections.abc import Iterable

from msgspec import Struct

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.retries import PodEvent, Retry, node_added
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import HostPort, Pod, Template
from berth_scheduler.model.pod_spec import ANY_ADDRESS
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.state.nodes import Nodes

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

    def index_keys(self) -> list[IndexKeys]:
        return [tuple((port.protocol, port.port) for port in self.ports)]


class NodePorts(Plugin):
    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if not pod.spec.host_ports:
            return None
        clashing = _Clashing(pod.spec.host_ports)
        return lambda view: [
            Rejection(view.tally(clashing) > 0, _REASON, evictable=True, code=Code.HOST_PORT)
        ]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield Retry(Kind.NODE, node_added)
        yield Retry(PodEvent.REMOVED, index_keys=_Clashing(pod.spec.host_ports).index_keys())
