import pytest

from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as running:
        yield running


@pytest.fixture
def start(cluster, processes, tmp_path):
    """`start(*flags, through=kubeconfig, config=text)` gives a `berth run` that has synced."""

    def start(*flags, through=cluster.kubeconfig, config=None):
        if config:
            (tmp_path / "config.yaml").write_text(config)
            flags += ("--config", tmp_path / "config.yaml")
        return Scheduler(processes, through, *flags).synced()

    return start
