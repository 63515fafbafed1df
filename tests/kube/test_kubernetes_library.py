"""What credentials.py assumes about the kubernetes library."""

import logging
import sys

from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader


def test_a_failing_exec_plugin_is_logged_and_not_raised(caplog):
    """If the library begins to raise it, delete the log filter in `_explained`."""
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", "raise SystemExit('please log in')"],
    }
    config = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "u", "user": {"exec": plugin}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    }
    KubeConfigLoader(config, "x", config_base_path=None).load_and_set(Configuration())
    (record,) = caplog.records
    assert (record.name, record.module, record.levelno) == ("root", "kube_config", logging.ERROR)
    assert "please log in" in record.getMessage()
