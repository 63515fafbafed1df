"""`berth explain`."""

from berth.cli.options import (
    Config,
    Context,
    Format,
    Kubeconfig,
    NamespaceOption,
    Output,
    Plugins,
    PodArgument,
    locate,
)
from berth.cli.output import note, print_json


def explain(
    pod: PodArgument,
    namespace: NamespaceOption = None,
    output: Output = Format.TEXT,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a pod is Pending, and what would help.

    For a placed pod, say how it got to its node. Writes nothing.
    """
    from berth_scheduler.commands.explain import text
    from berth_scheduler.commands.explain.run import run
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context)
    found = run(*locate(pod, namespace or credentials.namespace), policy, credentials, note=note)
    if output is Format.JSON:
        print_json(found)
    else:
        print(text.render(found))
