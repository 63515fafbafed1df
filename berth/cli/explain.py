"""`berth explain`."""

from berth.cli.options import (
    Config,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    Plugins,
    PodName,
    locate,
)


def explain(
    pod: PodName,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a pod is Pending, and what would help.

    For a placed pod, say how it got to its node. Writes nothing.
    """
    import asyncio

    import msgspec

    from berth_scheduler.commands.explain import text as explanation_text
    from berth_scheduler.commands.explain.run import inquire
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context)
    namespace, name = locate(pod, namespace or credentials.namespace)
    found = asyncio.run(inquire(credentials, namespace, name, policy))
    if output is Format.JSON:
        print(msgspec.json.encode(found).decode())
    else:
        print(explanation_text.render(found))
