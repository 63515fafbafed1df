"""Runs the checks over manifests that have not been applied."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.emulation.workloads import is_workload
from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.files import read
from berth_scheduler.manifests.manifest import Manifest
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import printable
from berth_webhook import checks
from berth_webhook import subject as subjects
from berth_webhook.context import CheckContext, Live

if TYPE_CHECKING:
    from berth_scheduler.config import Policy
    from berth_scheduler.kube.credentials import Credentials

OnError = Callable[[BerthError], object]

_STORAGE = (Kind.STORAGE_CLASS, Kind.VOLUME, Kind.CLAIM)


class LintFinding(Struct):
    """One finding, as `-o json` shows it."""

    file: str
    line: int
    check: str
    kind: str
    namespace: str
    name: str
    field: str
    message: str
    detail: str
    fix: str

    def text(self) -> str:
        lines = [*filter(None, [self.detail]), *self.fix.split("\n")]
        advice = textwrap.indent("\n".join(map(printable, lines)), "    ")
        return f"{printable(self.file)}:{self.line}: {self.message}\n{advice}"


def run(
    paths: Sequence[Path],
    on_error: OnError,
    *,
    live: "tuple[Policy, Credentials] | None" = None,
    namespace: str | None = None,
    skip_others: bool = False,
    note: Callable[[str], object] = lambda text: None,
) -> list[LintFinding]:
    """`berth lint`. With `live`, the checks that need the cluster run too."""
    admission, state = Admission(), None
    if live:
        # Importing the HTTP client would double the time of a lint that needs no cluster.
        from berth_scheduler.commands.shared.sources import load_snapshot

        policy, credentials = live
        namespace = namespace or credentials.namespace
        snapshot = load_snapshot([], credentials, policy, note=note)
        for text in snapshot.notes:
            note(text)
        admission, state = snapshot.admission, Live(Cluster(), policy.profiles)
        snapshot.fill(state.cluster)
    manifests = read(paths, on_error, skip_others=skip_others)
    return list(
        lint(manifests, on_error, namespace=namespace or "default", admission=admission, live=state)
    )


def lint(
    manifests: Iterable[Manifest],
    on_error: OnError,
    *,
    namespace: str,
    admission: Admission,
    live: Live | None = None,
) -> Iterator[LintFinding]:
    """`namespace` is for objects that name none. One bad object does not hide the others."""
    if live:
        manifests = list(manifests)
        _add_supporting_objects(manifests, namespace, admission, live)
    for manifest in manifests:
        try:
            yield from _reports(manifest, namespace, admission, live)
        except BerthError as error:
            on_error(manifest.error(error))


def _add_supporting_objects(
    manifests: Sequence[Manifest], namespace: str, admission: Admission, live: Live
) -> None:
    """Count the defaults and the storage that the same apply would create."""
    known = {kind: live.cluster.keys(kind) for kind in _STORAGE}
    for kind in dict.fromkeys((*Admission.KINDS, *_STORAGE)):
        for manifest in (each for each in manifests if each.kind == kind):
            metadata = manifest.object["metadata"] | {"namespace": manifest.namespace or namespace}
            body = manifest.object | {"metadata": metadata}
            # One that cannot be read is the API server's to refuse.
            with suppress(BerthError):
                admission.add(body)
                if kind in known and key_of(Kind(kind), body) not in known[Kind(kind)]:
                    body = admission.admit_claim(body) if kind == Kind.CLAIM else body
                    live.cluster.apply(Kind(kind), body)


def _reports(
    manifest: Manifest, namespace: str, admission: Admission, live: Live | None
) -> Iterator[LintFinding]:
    if not is_workload(manifest.object):
        return
    subject = subjects.read(decoded(manifest.object), namespace)
    # What `kubectl get pods` shows of a pod that a scheduler bound is no pin.
    if subject is None or _was_scheduled(manifest):
        return
    context = CheckContext(subject, admission, live, replaces=True)
    failures: list[Exception] = []
    findings = checks.run(context, lambda _, error: failures.append(error), lint=True)
    for name, finding in findings.items():
        yield LintFinding(
            file=manifest.file,
            line=manifest.line_of(*finding.field),
            check=name,
            kind=subject.kind,
            namespace=manifest.namespace or (namespace if live else ""),
            name=subject.name,
            field=".".join(finding.field),
            message=finding.line(subject, name),
            detail=finding.detail,
            fix=finding.fix,
        )
    for error in failures[:1]:
        raise error if isinstance(error, BerthError) else BerthError(f"not understood: {error}")


def _was_scheduled(manifest: Manifest) -> bool:
    return manifest.kind == "Pod" and bool(manifest.object["metadata"].get("uid"))
