"""`berth simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from berth.cli.options import Config, Context, Format, Kubeconfig, NamespaceOption, Output, Plugins
from berth.cli.output import note, print_json, progress_bar
from berth_scheduler.errors import BerthError


def simulate(
    files: Annotated[
        list[Path] | None,
        Option("--filename", "-f", metavar="PATH", help="A file, a folder or -. Repeatable."),
    ] = None,
    more_files: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="More files, as from a shell glob.")
    ] = None,
    cluster: Annotated[
        bool, Option("--cluster", help="Place on top of the live cluster. Nothing is written.")
    ] = False,
    compare: Annotated[
        Path | None, Option(metavar="CONFIG", help="Also run this configuration, side by side.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Decides ties between nodes.")] = 0,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write one self-contained page.")
    ] = None,
    output: Output = Format.TEXT,
    namespace: NamespaceOption = None,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Try workloads on nodes from files, or on the live cluster.

    Changes nothing. Exits 0 if everything fits, 1 if not, and 2 if the input cannot be read.
    """
    paths = [*(files or ()), *(more_files or ())]
    if not paths and not cluster:
        raise BerthError("nothing to simulate: pass -f PATH")
    if html and html.resolve() in {path.resolve() for path in (*paths, config, compare) if path}:
        raise BerthError(f"--html {html} would overwrite an input")

    from berth_scheduler.commands.simulate import text
    from berth_scheduler.commands.simulate.run import run
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    policies = [(str(config or "default"), load_policy(config, plugin))]
    if compare:
        policies.append((str(compare), load_policy(compare, plugin)))
    credentials = Credentials(kubeconfig, context) if cluster else None
    with progress_bar("Placing pods") as progress:
        reports = run(
            paths,
            policies,
            credentials=credentials,
            namespace=namespace,
            seed=seed,
            note=note,
            progress=progress,
        )
    if output is Format.JSON:
        print_json(reports if compare else reports[0])
    else:
        print(text.render(reports))
    if html:
        from berth_scheduler.commands.simulate import page

        try:
            html.write_text(page.render(reports), encoding="utf-8")
        except OSError as error:
            raise BerthError(f"--html {html}: {error.strerror}") from None
    raise Exit(0 if all(report.fits for report in reports) else 1)
