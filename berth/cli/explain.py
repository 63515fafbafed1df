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

    from berth.cli.inquiry import inquire
    from berth.reports import explanation_text
    from scheduler.kube.credentials import Credentials
    from scheduler.policy import load_policy

    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context)
    namespace, name = locate(pod, namespace or credentials.namespace)
    found = asyncio.run(inquire(credentials, namespace, name, policy))
    if output is Format.JSON:
        print(msgspec.json.encode(found).decode())
    else:
        print(explanation_text.render(found))
