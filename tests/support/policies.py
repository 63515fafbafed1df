import re
from pathlib import Path

import yaml

from berth_scheduler.config import load_policy, policy_of
from berth_scheduler.config.configuration import API_VERSION, KIND
from berth_scheduler.config.loading import register
from berth_scheduler.config.registry import builtins
from berth_scheduler.framework.functions import plugin_class
from tests.support.world import World

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/plugins"


def policy_with(plugin):
    known = builtins()
    register(known, [plugin_class(plugin)])
    return policy_of({}, known)


def world_of(policy, *objects):
    return World(*objects, profiles=policy.profiles)


def write_config(folder, **fields):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"apiVersion": API_VERSION, "kind": KIND, **fields}))
    return path


def load_source(folder, source, name="mine.py", **fields):
    """The policy with one plugin file. Other keywords are fields of the configuration."""
    (folder / name).write_text(f"import berth\n{source}")
    return load_policy(write_config(folder, **fields), [str(folder / name)])


def entries(*names, **weights):
    return [{"name": name} for name in names] + [
        {"name": name, "weight": weight} for name, weight in weights.items()
    ]


def with_args(name, **args):
    return {"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]}


def with_plugins(**points):
    return {"profiles": [{"plugins": points}]}


def weights(profile):
    return {plugin.name: weight for plugin, weight in profile.scorers}


def save_listings(page, folder):
    """Write each titled code block of a page of the docs to a file of that name."""
    text = (ROOT / "docs" / page).read_text()
    for name, body in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', text, re.M | re.S):
        (folder / name).write_text(body)
