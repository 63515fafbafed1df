"""The ranges in pyproject.toml: they admit the pinned versions, and their lower bounds work."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = [Requirement(line) for line in PROJECT["dependencies"]]

# The linters are left out: they would ask for newer versions of some dependencies.
TEST_TOOLS = [
    line
    for line in PROJECT["optional-dependencies"]["dev"]
    if line.startswith(("hypothesis", "psutil", "pytest"))
]
# These reach the libraries that the other tests do not. The sandbox tests schedule pods with
# the webhook and the controller up.
CLUSTER_TESTS = [
    "tests/sandbox/test_command.py",
    "tests/kube/test_credentials.py",
    "tests/controller/test_operator.py",
]


def test_every_dependency_is_pinned_within_its_range():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    assert [str(each) for each in DEPENDENCIES if pins[each.name] not in each.specifier] == []


@pytest.mark.long
@pytest.mark.cluster
@pytest.mark.timeout(1800)
def test_the_lower_bounds_work(tmp_path):
    def python(*arguments, **environment):
        command = [tmp_path / "venv/bin/python", *arguments]
        subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)

    oldest = []
    for dependency in DEPENDENCIES:
        [version] = [each.version for each in dependency.specifier if each.operator == ">="]
        oldest.append(f"{dependency.name}=={version}")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python("-m", "pip", "install", "--quiet", "--editable", ".", *oldest, *TEST_TOOLS)

    python("-m", "pytest", "-q", "-m", "not long and not cluster")
    python("-m", "pytest", "-q", "-m", "not long and cluster", *CLUSTER_TESTS)
    # py-rattler runs only when a program is not in the cache. Its threads can crash an interpreter
    # that exits the moment a download ends, so this goes on to run the program, as Berth does.
    download = (
        "import subprocess; from berth.sandbox.programs import install; "
        "subprocess.run([install('etcd') / 'etcd', '--version'], check=True)"
    )
    python("-c", download, XDG_CACHE_HOME=str(tmp_path / "cache"))
