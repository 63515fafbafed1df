"""Everything that the command line and the configuration file decide."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from berth_scheduler.config.refresh import Feed, refreshing
from berth_scheduler.engine.queue.scheduling_queue import Backoff
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import DEFAULT_SCHEDULER


@dataclass(frozen=True)
class ElectionSettings:
    enabled: bool
    name: str
    namespace: str | None
    duration: float
    renew_deadline: float
    retry_period: float


@dataclass(frozen=True)
class ClientSettings:
    kubeconfig: Path | None
    qps: float | None
    """None is no limit."""
    burst: int | None


@dataclass(frozen=True)
class Policy:
    profiles: tuple[Profile, ...]
    backoff: Backoff
    election: ElectionSettings
    connection: ClientSettings
    hash: str
    """Equal for policies that place pods alike, however their files are named and laid out."""
    feeds: Sequence[Feed]
    _stand_ins: dict[str, Profile] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(profile.name for profile in self.profiles)

    def profile_for(self, scheduler_name: str) -> Profile:
        """The profile of that name, or else the first as a stand-in."""
        for profile in self.profiles:
            if profile.name == scheduler_name:
                return profile
        if scheduler_name not in self._stand_ins:
            self._stand_ins[scheduler_name] = self.profiles[0].standing_in_for(scheduler_name)
        return self._stand_ins[scheduler_name]

    def also_serving(self, names: Iterable[str]) -> "Policy":
        """With the first profile under more names, such as those on a running Berth's Lease."""
        more = [replace(self.profiles[0], name=name) for name in sorted({*names} - {*self.names})]
        return replace(self, profiles=(*self.profiles, *more))

    def refuse_takeover(self) -> None:
        """A file borrowed from kube-scheduler must not take its pods or its Lease by accident."""
        flag = "pass --replace-kube-scheduler if that is what you want"
        if DEFAULT_SCHEDULER in self.names:
            raise BerthError(
                "schedulerName default-scheduler would take kube-scheduler's pods: "
                f"choose another name, or {flag}"
            )
        if self.election.enabled and self.election.name == "kube-scheduler":
            raise BerthError(
                "leaderElection.resourceName kube-scheduler would take kube-scheduler's Lease: "
                f"remove that field, or {flag}"
            )

    def refreshing(
        self, on_change: Callable[[], object] = lambda: None
    ) -> AbstractContextManager[None]:
        """Keep plugins' outside data fresh. `on_change` is called from other threads."""
        return refreshing(self.feeds, on_change)
