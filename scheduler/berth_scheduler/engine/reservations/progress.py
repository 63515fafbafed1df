"""Ends deadlocks: a pod that a reservation waits for may itself wait for a pod that it holds back.

Berth cannot see that, as between a workflow and its steps. It sees only that the room comes no
nearer to free. So it then lets the waiting jobs pass, for a moment.
"""

from math import inf

from berth_scheduler.engine.queue.job import Job

PATIENCE_SECONDS = 1800.0
"""It doubles each time that pods pass, or pods that merely run for long would starve the holder."""
OPEN_SECONDS = 10.0


class ReservationProgress:
    def __init__(self, now: float) -> None:
        self.due = now + PATIENCE_SECONDS
        """When it next opens or closes."""
        self._patience = PATIENCE_SECONDS
        self._nearest = inf
        self._opened: float | None = None
        self._passed = False

    def lets_pass(self, job: Job) -> bool:
        return self._opened is not None and job.queued_at <= self._opened

    def note_distance(self, distance: float, now: float) -> None:
        if self._opened is not None:
            self._nearest = distance  # Those that pass set it back.
        elif distance < self._nearest - 1e-9:
            self._nearest, self.due = distance, now + self._patience

    def note_landing(self) -> None:
        """A pod has taken some of the reserved room."""
        self._passed = self._opened is not None

    def toggle(self, now: float) -> bool:
        """Open, or close. Returns whether it is now open."""
        if self._opened is None:
            self._opened, self.due = now, now + OPEN_SECONDS
            return True
        if self._passed:
            self._patience *= 2
        self._opened, self._passed, self.due = None, False, now + self._patience
        return False
