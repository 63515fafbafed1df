"""Rules of the source tree that import-linter cannot check."""

import ast
import re
from collections import Counter
from pathlib import Path

import berth
from berth_scheduler.framework.codes import Code

ROOT = Path(__file__).parents[1]
SCHEDULER, WEBHOOK = ROOT / "scheduler/berth_scheduler", ROOT / "webhook/berth_webhook"


def trees(*folders):
    return [ast.parse(file.read_text()) for folder in folders for file in folder.rglob("*.py")]


def test_no_two_classes_share_a_name():
    names = Counter(
        each.name
        for tree in trees(ROOT / "berth", SCHEDULER, WEBHOOK)
        for each in tree.body
        if isinstance(each, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_each_built_in_rejection_has_a_code_that_the_manual_lists():
    calls = [
        each
        for tree in trees(SCHEDULER / "plugins")
        for each in ast.walk(tree)
        if isinstance(each, ast.Call) and ast.unparse(each.func) == "Rejection"
    ]
    assert calls and all("code" in {each.arg for each in call.keywords} for call in calls)
    manual = (ROOT / "docs/explain.md").read_text()
    assert [code for code in Code if f"`{code}`" not in manual] == []


def test_the_plugin_guide_has_every_public_name():
    guide = (ROOT / "docs/plugins.md").read_text()
    assert [name for name in berth.__all__ if not re.search(rf"berth\.{name}\b", guide)] == []


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+/\w+\.(?:py|yaml))`", (ROOT / "docs/architecture.md").read_text())
    missing = [
        p for p in paths if not any((base / p).exists() for base in (ROOT, SCHEDULER, WEBHOOK))
    ]
    assert paths and missing == []
