"""One simulated run, with a progress bar on a terminal."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from berth_scheduler.commands.simulate.report import Simulation
from berth_scheduler.commands.simulate.result import SimulationResult
from berth_scheduler.config import Policy
from berth_scheduler.emulation.provisioning import bind_on_placement
from berth_scheduler.emulation.snapshot import Snapshot
from berth_scheduler.emulation.submit import submit
from berth_scheduler.state.cluster import Cluster


def run(snapshot: Snapshot, label: str, policy: Policy, seed: int) -> SimulationResult:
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
