"""Builds a `Policy`."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from berth_scheduler.config.configuration import (
    ClientConnection,
    Configuration,
    LeaderElection,
    ProfileConfig,
    read_configuration,
)
from berth_scheduler.config.fields import read_fields, seconds
from berth_scheduler.config.loading import known_plugins
from berth_scheduler.config.policy import ClientSettings, ElectionSettings, Policy
from berth_scheduler.config.profiles import BuiltProfile, build_profile
from berth_scheduler.config.refresh import Feed, refresh_once
from berth_scheduler.config.registry import PluginEntry, builtins
from berth_scheduler.engine.queue.scheduling_queue import Backoff
from berth_scheduler.errors import BerthError, FieldError
from berth_scheduler.framework.guard import Guarded

log = logging.getLogger(__name__)

DEFAULT_NAME = "berth"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")
_NAME_RULE = "use lower-case letters, digits, - and ."
_UNNEEDED_ARGS = ("DefaultPreemption", "DynamicResources")


def load_policy(
    config: Path | None = None,
    plugins: Sequence[str] | None = None,
    scheduler_names: Sequence[str] | None = None,
) -> Policy:
    """The policy of a command's flags, with its plugins' outside data fetched once."""
    known = known_plugins(plugins or ())
    if config is None:
        return policy_of({}, known, scheduler_names or ())
    manifest = read_configuration(config)
    try:
        return policy_of(manifest.object, known, scheduler_names or ())
    except FieldError as error:
        raise BerthError(f"{manifest.file}:{manifest.locate(error.path)}: {error}") from error


def policy_of(
    document: Mapping[str, Any],
    known: Mapping[str, PluginEntry] | None = None,
    scheduler_names: Sequence[str] = (),
) -> Policy:
    """Like `load_policy`, for a configuration that is already parsed. Raises `FieldError`."""
    known = known or builtins()
    config = read_fields(dict(document), Configuration)
    if config.extenders:
        raise FieldError(("extenders",), "not supported; write a plugin instead")
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise FieldError(("podMaxBackoffSeconds",), "must be at least podInitialBackoffSeconds")
    entries = config.profiles or [ProfileConfig()]
    chosen = _choose(entries, scheduler_names)
    election = _election(config.leader_election, list(chosen))
    built = [build_profile(name, entries[i], known, ("profiles", i)) for name, i in chosen.items()]
    _log_what_is_ignored(config, built, known)
    running = [plugin for each in built for plugin in each.plugins.values()]
    feeds = [
        Feed(each.plugin)
        for each in running
        if isinstance(each, Guarded) and each.implements("refresh")
    ]
    refresh_once(feeds)
    return Policy(
        tuple(each.profile for each in built),
        Backoff(config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds),
        election,
        _connection(config.client_connection),
        _hash(built),
        feeds,
    )


def _choose(entries: Sequence[ProfileConfig], flags: Sequence[str]) -> dict[str, int]:
    """Each scheduler name to serve, with the index of its profile.

    With one profile, `--scheduler-name` renames it. With several, it chooses among them.
    """
    names: dict[str, int] = {}
    for i, entry in enumerate(entries):
        at = "profiles", i, "schedulerName"
        if entry.scheduler_name is None and len(entries) > 1:
            raise FieldError(at, "required when there are several profiles")
        name = DEFAULT_NAME if entry.scheduler_name is None else entry.scheduler_name
        if not _SUBDOMAIN.fullmatch(name):
            raise FieldError(at, f"no pod can have this schedulerName; {_NAME_RULE}")
        if name in names:
            raise FieldError(at, f"two profiles are named {name}")
        names[name] = i
    for name in flags:
        if not _SUBDOMAIN.fullmatch(name):
            raise BerthError(f"--scheduler-name {name!r}: {_NAME_RULE}")
        if len(names) > 1 and name not in names:
            raise BerthError(f"--scheduler-name {name}: the profiles are {', '.join(names)}")
    return {name: names.get(name, 0) for name in flags} or names


def _election(config: LeaderElection, names: Sequence[str]) -> ElectionSettings:
    at = "leaderElection"
    duration = seconds(config.lease_duration, (at, "leaseDuration")) or 15
    deadline = seconds(config.renew_deadline, (at, "renewDeadline")) or 10
    period = seconds(config.retry_period, (at, "retryPeriod")) or 2
    if config.leader_elect and duration <= deadline:
        raise FieldError((at, "leaseDuration"), "must be longer than renewDeadline")
    if config.leader_elect and deadline <= period:
        raise FieldError((at, "renewDeadline"), "must be longer than retryPeriod")
    given = {"resourceName": config.resource_name, "resourceNamespace": config.resource_namespace}
    for field, value in given.items():
        if value and not _SUBDOMAIN.fullmatch(value):
            raise FieldError((at, field), _NAME_RULE)
    # The Lease is named after one profile, not all. If adding a profile renamed the Lease, old and
    # new replicas would each elect a leader during the rollout.
    name = DEFAULT_NAME if DEFAULT_NAME in names else f"{DEFAULT_NAME}-{names[0]}"
    return ElectionSettings(
        config.leader_elect,
        config.resource_name or name,
        config.resource_namespace or None,
        duration,
        deadline,
        period,
    )


def _connection(config: ClientConnection) -> ClientSettings:
    """As in client-go, a negative rate is no limit."""
    kubeconfig = Path(config.kubeconfig) if config.kubeconfig else None
    return ClientSettings(kubeconfig, config.qps if config.qps > 0 else None, config.burst or None)


def _log_what_is_ignored(
    config: Configuration, built: Sequence[BuiltProfile], known: Mapping[str, PluginEntry]
) -> None:
    unneeded = [*config.unneeded()]
    configured = {entry.name for profile in config.profiles for entry in profile.plugin_config}
    unneeded += [f"the args of {name}" for name in _UNNEEDED_ARGS if name in configured]
    if unneeded:
        log.info("ignoring tuning that Berth does not need: %s", ", ".join(dict.fromkeys(unneeded)))
    for name, each in known.items():
        wanted = not each.upstream and (each.default or name in configured)
        if wanted and not any(name in profile.plugins for profile in built):
            log.warning("plugin %s is enabled in no profile, so it does nothing", name)


def _hash(built: Sequence[BuiltProfile]) -> str:
    """A hash of all that bears on placement, to tell whether two processes place pods alike.

    Scheduler names are left out, unless the profiles differ from each other.
    """

    def digest(value: Any) -> str:
        encoded = msgspec.json.encode(value, order="deterministic", enc_hook=_type_name)
        return hashlib.sha256(encoded).hexdigest()[:12]

    digests = {each.profile.name: digest(each.hash_input) for each in built}
    distinct = set(digests.values())
    return distinct.pop() if len(distinct) == 1 else digest(digests)


def _type_name(value: object) -> Any:
    """Stands in for a value that JSON cannot hold.

    Such a value can only be the default of a plugin's arg, and the plugin's source is hashed too.
    """
    return type(value).__name__
