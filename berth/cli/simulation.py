"""One simulated run, with a progress bar on a terminal."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from scheduler.analysis.report import Report
from scheduler.analysis.simulate import Simulation
from scheduler.manifests.provisioning import bind_on_placement
from scheduler.manifests.snapshot import Snapshot
from scheduler.manifests.submit import submit
from scheduler.policy import Policy
from scheduler.state.cluster import Cluster


def run(snapshot: Snapshot, label: str, policy: Policy, seed: int) -> Report:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Placing pods", total=None)
        cluster = Cluster()
        snapshot.fill(cluster)
        simulation = Simulation(cluster, policy.profile_for, seed)
        submissions = submit(snapshot, cluster)
        notes = bind_on_placement(cluster, live=snapshot.live)
        bar.update(task, total=sum(len(submission.pods) for submission in submissions))
        report = simulation.run(submissions, label, lambda done: bar.update(task, completed=done))
    report.notes += snapshot.notes + notes
    return report
