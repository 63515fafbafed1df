"""The sandbox and the chart both link into deploy/, and a source archive must survive that."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.manifests import ROOT


@pytest.mark.long
def test_a_wheel_built_from_the_source_archive_has_the_sandbox_s_manifests(tmp_path):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "build"], check=True)
    subprocess.run([python, "-m", "build", f"--outdir={tmp_path}", ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    links = list(ROOT.glob("berth/sandbox/*.yaml"))
    assert links
    with zipfile.ZipFile(wheel) as archive:
        for link in links:
            assert archive.read(link.relative_to(ROOT).as_posix()) == link.read_bytes()
