import subprocess
import sys

import pytest

import berth
from berth_scheduler.config import load_policy
from berth_scheduler.errors import BerthError
from tests.support.in_process import call_berth
from tests.support.policies import ROOT, entries, load_source, weights, with_args, with_plugins

DECIDING = "run webhook sandbox lint explain simulate drain-plan rebalance bind"
SCORE = "@berth.score(weight=4)\ndef mine(pod, node): return 1\n"
TYPED = """
@berth.score
def mine(pod, node, *, unit_price: float, zones: list[str] = ["a"]): return unit_price
"""


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", "SyntaxError: '(' was never closed (mine.py:2)"),
        ("import no_such_thing", "No module named 'no_such_thing' (mine.py:2)"),
        ("raise SystemExit(0)", "SystemExit: 0 (mine.py:2)"),
        ("def mine(pod, node): ...", "no plugin here"),
        ("@berth.filter('why')\ndef mine(pod, node): ...", "give options by name"),
        ("@berth.filter\ndef mine(pod): ...", "mine must take (pod, node)"),
        ("@berth.filter\nasync def mine(pod, node): ...", "cannot be async"),
        ("@berth.filter(cache=True, evictable=True)\ndef mine(p, n): ...", "not evictable"),
        ("@berth.filter(weight=2)\ndef mine(pod, node): ...", "'weight'"),
        ("@berth.score(weight=0.5)\ndef mine(pod, node): ...", "weight must be a whole number"),
        ("@berth.score\ndef NodePorts(pod, node): ...", "two plugins are named NodePorts"),
        ("class Mine(berth.Plugin):\n def scor(s, p, n): ...", "Mine defines none of"),
        ("class Mine(berth.Plugin):\n async def score(s, p, n): ...", "score cannot be async"),
        (
            "class Mine(berth.Plugin):\n def __init__(s): 1 / 0\n def score(s, p, n): ...",
            "Mine did not start: ZeroDivisionError: division by zero (mine.py:3)",
        ),
        ("@berth.score(refresh=dict, refresh_seconds=0)\ndef f(p, n, d): ...", "refresh_seconds"),
        (TYPED, "mine needs args under pluginConfig in a --config file"),
    ],
)
def test_a_plugin_that_cannot_start_gets_one_line(tmp_path, source, message):
    with pytest.raises(BerthError) as caught:
        load_source(tmp_path, source)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("absent.py", "No such file"),
        ("absent.module", "no such module"),
        ("PackAccelerator", "did you mean PackAccelerators?"),
        ("./", "Is a directory"),
    ],
)
def test_a_flag_that_names_nothing(flag, message):
    with pytest.raises(BerthError, match=message):
        load_policy(plugins=[flag])


def test_args_are_typed(tmp_path):
    load_source(tmp_path, TYPED, **with_args("mine", unitPrice=2))
    with pytest.raises(BerthError, match=r"args\.zones\[0\]: expected text, found a whole"):
        load_source(tmp_path, TYPED, **with_args("mine", unitPrice=2, zones=[1]))
    with pytest.raises(BerthError, match="did you mean unitPrice"):
        load_source(tmp_path, TYPED, **with_args("mine", unit_price=2))


@pytest.mark.parametrize(
    ("points", "weight"),
    [
        ({}, 4),
        ({"multiPoint": {"enabled": entries("mine")}}, 4),
        ({"score": {"enabled": entries(mine=9)}}, 9),
        ({"multiPoint": {"disabled": entries("mine")}}, None),
    ],
)
def test_the_configuration_weighs_and_disables(tmp_path, caplog, points, weight):
    policy = load_source(tmp_path, SCORE, **with_plugins(**points))
    assert weights(policy.profiles[0]).get("mine") == weight
    assert ("enabled in no profile" in caplog.text) == (weight is None)


def test_a_file_a_module_and_an_entry_point_give_one_policy(tmp_path):
    by_file = load_source(tmp_path, SCORE, "packaged_plugins.py")
    assert by_file.hash != load_policy().hash
    assert load_policy(plugins=["packaged_plugins"]).hash == by_file.hash
    (site := tmp_path / "site/mine-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "entry_points.txt").write_text("[berth.plugins]\nmine = packaged_plugins:mine\n")
    sys.path.append(str(site.parent))
    assert load_policy().hash == load_policy(plugins=["packaged_plugins"]).hash == by_file.hash


def test_the_hash_follows_the_text_but_not_its_name_or_line_ends(tmp_path):
    first = load_source(tmp_path, SCORE).hash
    assert load_source(tmp_path, SCORE.replace("\n", "\r\n"), "random.py").hash == first
    assert load_source(tmp_path, SCORE.replace("return 1", "return 2")).hash != first


def test_a_file_gives_only_what_it_defines(tmp_path):
    (tmp_path / "neighbour.py").write_text(f"import berth\n{SCORE.replace('mine', 'theirs')}")
    imports = "from berth import Plugin\nfrom neighbour import theirs\nclass _Base(Plugin): ...\n"
    assert "theirs" not in weights(load_source(tmp_path, imports + SCORE).profiles[0])
    assert "theirs" in weights(load_source(tmp_path, f"{imports}__all__ = ['theirs']").profiles[0])


def test_the_overlay_s_files_load():
    folder = ROOT / "deploy/plugins"
    policy = load_policy(folder / "config.yaml", [str(folder / "plugins.py")])
    assert policy.profile_for("berth").filters[-1].name == "no_spot_for_databases"


def test_the_api_is_complete_and_lazy():
    assert all(getattr(berth, name).__name__ for name in {*berth.__all__} - {"Scores", "Mask"})
    assert berth.Scores and berth.Mask and berth.filter is not filter
    code = "import berth.cli, sys; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("command", DECIDING.split())
def test_every_command_that_decides_takes_the_policy(command):
    usage = call_berth(command, "--help", check=True).stdout
    assert "--config FILE" in usage and "--plugin FILE_OR_MODULE" in usage
