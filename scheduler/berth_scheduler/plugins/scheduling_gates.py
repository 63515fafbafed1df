from berth_scheduler.framework.contract import Plugin
from berth_scheduler.model.pod import Pod


class SchedulingGates(Plugin):
    """A gated pod is never attempted. The API server has already said why it waits."""

    def pre_enqueue(self, pod: Pod) -> str | None:
        gates = pod.spec.gates
        return f"waiting for scheduling gates: [{' '.join(gates)}]" if gates else None
