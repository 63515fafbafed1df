"""Types docs/tutorial.md into a shell in a sandbox, and compares what comes back."""

import os
import re
import subprocess

import pytest

from berth.sandbox import sandbox
from tests.support import eventually
from tests.support.manifests import ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
STEP = re.compile(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", re.MULTILINE)
# A reader is slower than the cluster, and looks again. A command that writes is run once.
LOOKS = ("kubectl get", "kubectl events", "kubectl wait", "nodes ", "curl ")


def steps():
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL):
        for command, output in STEP.findall(block):
            yield command.replace("\n> ", "\n"), output


def matches(shown, printed):
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
    return re.fullmatch(pattern, " ".join(printed.split()))


@pytest.mark.cluster
def test_the_tutorial_says_what_happens():
    assert "berth sandbox --nodes 3 -- bash" in PAGE
    assert len(list(steps())) == PAGE.count("\n$ ")
    functions = ""
    with sandbox.start(nodes=3, zones=3, gpus=0, policy_flags=[]) as running:

        def check(command, shown):
            printed = subprocess.run(
                ["bash", "-c", functions + command],
                env=os.environ | running.environment(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ).stdout
            assert matches(shown, printed), f"$ {command}{printed}"
            return True

        for step in steps():
            if re.match(r"\w+\(\) \{", step[0]):
                functions += step[0]
            elif step[0].startswith(LOOKS):
                eventually(lambda step=step: check(*step), timeout=90, interval=0.5)
            else:
                check(*step)
