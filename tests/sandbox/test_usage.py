"""What a new user types first."""

import re
from pathlib import Path

from tests.support import run_berth

ROOT = Path(__file__).parents[2]


def test_help_shows_each_summary_whole():
    commands = run_berth("-h", check=True).stdout.partition("Commands:\n")[2].splitlines()
    assert len(commands) >= 10
    assert [line for line in commands if line.endswith("...")] == []


def test_version():
    assert re.fullmatch(r"berth \d+\.\d+\S*\n", run_berth("--version", check=True).stdout)


def test_lint_takes_files_as_kubectl_does():
    done = run_berth("lint", "-f", ROOT / "examples/pinned.yaml")
    assert done.returncode == 1
    assert "[node-name]" in done.stdout


def test_lint_does_not_pass_with_no_input():
    done = run_berth("lint")
    assert done.returncode == 2
    assert "nothing to lint" in done.stderr
