"""Files to objects: formats, lines, messages and limits."""

import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.emulation.workloads import replicas, template_pod
from berth_scheduler.errors import BerthError
from berth_scheduler.manifests import files
from berth_scheduler.manifests.files import parse, read
from tests.support import builders, kubectl

POD = builders.pod("web", cpu=1, node="worker-1")
HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n"


def objects(text):
    return [manifest.object for manifest in parse(text, "f")]


def listed(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


@pytest.mark.parametrize(
    "text",
    [
        yaml.dump_all([POD, None, POD]),
        "---\n# Source: chart/templates/off.yaml\n---\n" + yaml.dump_all([POD, POD]) + "---\n",
        yaml.dump(listed(POD, POD)),
        yaml.dump(listed(listed(POD), POD)),
        json.dumps(listed(POD, POD), indent="\t"),
        json.dumps(POD) + json.dumps(POD),
        f"{json.dumps(POD)}\n---\n{json.dumps(POD)}",
        json.dumps(listed(POD, POD))[:-1] + ",}",
        json.dumps(
            {
                "kind": "PodList",
                "apiVersion": "v1",
                "items": [{"metadata": POD["metadata"], "spec": POD["spec"]}] * 2,
            }
        ),
    ],
)
def test_every_way_to_write_two_pods(text):
    assert objects(text) == [POD, POD]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("dump", [yaml.dump, json.dumps])
def test_files_as_windows_saves_them(tmp_path, encoding, dump):
    (tmp_path / "pod").write_text(dump(POD), encoding=encoding, newline="\r\n")
    assert [manifest.object for manifest in read([tmp_path / "pod"])] == [POD]


@pytest.mark.cluster
def test_scalars_and_merges_are_read_as_kubectl_reads_them(tmp_path):
    scalars = """y N on Off yEs ~ null 010 0o10 08 0x1F 0b11 1_000 -5 +5 1e3 2.0 .5 1.10 1:30 1.2.3
        2024-01-02 2024-01-02T03:04:05Z 100m 1Gi '1' "on" = -x 0. 1e 12e03 _1"""
    text = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: s}\nvalues:\n"
    text += "".join(f"- {scalar}\n" for scalar in scalars.split())
    text += "- !!str 5\n- |\n  5\n-\nkeys: {1: a, on: b, '2': c, 010: d}\n"
    text += "base: &base {a: 1, b: 2}\nafter: {<<: *base, a: 3}\nbefore: {a: 3, <<: *base}\n"
    text += "many: {<<: [{a: 9}, *base]}\ntwice: {a: 1, a: 2}\n"
    arguments = ["patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json"]
    (tmp_path / "kubeconfig").touch()
    theirs = json.loads(kubectl(tmp_path / "kubeconfig", *arguments, input=text).stdout)
    assert json.dumps(objects(text)[0], sort_keys=True) == json.dumps(theirs, sort_keys=True)


@pytest.mark.parametrize("dump", [yaml.dump, lambda value: json.dumps(value, indent=2)])
def test_the_line_of_a_field(dump):
    text = dump(listed(builders.node("a"), POD))
    lines = ["", *text.splitlines()]
    pod = list(parse(text, "f"))[1]
    assert "worker-1" in lines[pod.line_of("spec", "nodeName")]
    assert "pause" in lines[pod.line_of("spec", "containers", 0, "image")]
    assert pod.line_of("spec", "absent", "deeper") == pod.line_of("spec")
    assert pod.line_of() == pod.line > 10


KEYS = st.text('ab"\\{}[],: é', max_size=3)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([2.0, -0.5]) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(inner, (*path, step))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(TREES, min_size=2, max_size=3), st.booleans())
def test_json_and_yaml_agree_on_the_line_of_every_field(values, as_list):
    pods = [{"apiVersion": "v1", "kind": "Pod", "extra": value} for value in values]
    texts = [
        json.dumps(each, indent=1, ensure_ascii=False)
        for each in ([listed(*pods)] if as_list else pods)
    ]
    as_json = parse("\n" + "\n\n".join(texts), "f")
    as_yaml = parse("# as YAML\n" + "\n---\n".join(texts), "f")
    for pod, ours, theirs in zip(pods, as_json, as_yaml, strict=True):
        assert repr(ours.object) == repr(theirs.object)
        for path in paths_in(pod):
            assert ours.line_of(*path) == theirs.line_of(*path)
            assert ours.line_of(*path, "absent") == theirs.line_of(*path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "spec: {}\nspec: {}\n", "f:5: spec: given twice"),
        (HEAD + "a: &a {x: 1}\nb:\n  <<: *a\n  x: 2\n  x: 3\n", "f:8: x: given twice"),
        (json.dumps(POD)[:-1] + ', "a": [{"x": 1},\n{"x": 1,\n"\\u0078": 2}]}', "f:3: x: given"),
        (json.dumps(POD)[:-1] + ', "a": 1,\n"a": 2,}', "f:2: a: given twice"),
    ],
    ids=["top level", "after a merge", "JSON", "JSON with a trailing comma"],
)
def test_a_repeated_key_is_refused_only_on_request(text, message):
    assert len(objects(text)) == 1
    with pytest.raises(BerthError, match=message):
        list(parse(text, "f", unique_keys=True))


def test_the_last_items_of_a_json_list_count():
    text = json.dumps(listed(builders.node("a")))[:-1] + f',\n"items": [{json.dumps(POD)}]}}'
    assert [(each.object, each.line) for each in parse(text, "f")] == [(POD, 2)]


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "spec:\n\tnodeName: a\n", "f:5: indented with a tab"),
        (HEAD + "spec:\n  a: b\n\tnodeName: a\n", "f:6: indented with a tab"),
        (HEAD + "spec:\n\xa0\xa0nodeName: a\n", "no-break space"),
        (HEAD + "spec:\n  replicas: {{ .Values.n }}\n", "f:5: .*template.*render it"),
        (HEAD + "spec: [a\nb: c\n", "f:5: not valid YAML.*from line 4"),
        (HEAD.replace(": ", ":\xa0"), "no-break space"),
        ("```yaml\n" + HEAD + "```\n", "f:1: a Markdown code fence"),
        ("// note\n" + json.dumps(POD, indent=1), "comments"),
        (HEAD + "spec: *nothing\n", r"f:4: the alias \*nothing has no anchor"),
        (HEAD + "spec: &self [*self]\n", "has no anchor"),
        (HEAD + HEAD, "f:4: a second `apiVersion`: put a line with ---"),
        (HEAD + "a: \x00\n", "f:4: not text"),
        (HEAD + BOMB, "aliases expand"),
        (HEAD + "a: " + "[" * 100_000, "f:4: nested deeper than 200"),
        ('{"a": ' + "[" * 100_000, "f:1: nested deeper than 200"),
        ('{"a": ' + "[" * 300 + "]" * 300 + "}", "f:1: nested deeper than 200"),
        ('{"kind": "Pod",\n"a": "b', "f:2: not valid JSON"),
        ('{"a": "éééééééé",\n"b": 1 "c":\n\n\n\n2}', "f:2: not valid JSON: expected ','"),
        ('{"a": ' + "9" * 5000 + "}", "f:1: a number has thousands of digits"),
        ("apiVersion: v1\nmetadata: {}\n", "f:1: not a Kubernetes object: it has no `kind`"),
        ("---\nhello\n", "f:2: not a Kubernetes object"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_bad_text_gets_its_line_and_cause(text, message):
    with pytest.raises(BerthError, match=message):
        objects(text)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nodeSelector: {gpu: true}", "spec.nodeSelector.gpu: expected text.*put it in quotes"),
        ("nodeSelector: {a: b, c: null, d: [e]}", "nodeSelector.d: expected text, found a list"),
        ("containers: [null]", r"containers\[0\]: expected a mapping, found nothing"),
        ("nodeselector: {a: b}", "did you mean nodeSelector"),
        ("containers: {name: a}", "spec.containers: expected a list, found a mapping"),
        ("containers: [{resources: {request: {}}}]", "did you mean requests"),
        ("containers: [{resources: {limits: {memory: 1GB}}}]", "'1GB' is not a quantity"),
    ],
)
def test_a_wrong_field_gets_its_line_and_cause(spec, message):
    (manifest,) = parse(f"{HEAD}spec:\n  hostname: a\n  {spec}\n", "f")
    with pytest.raises(BerthError) as raised:
        template_pod(manifest.object)
    with pytest.raises(BerthError, match=f"f:6: Pod web: .*{message}"):
        raise manifest.error(raised.value)


def test_nulls_and_quantities_are_stored_as_the_api_server_stores_them():
    spec = "{nodeName: null, nodeSelector: {a: null}, overhead: {cpu: 1, memory: null}, os: {a: ~}}"
    assert decoded(*objects(f"{HEAD}spec: {spec}"))["spec"] == {
        "nodeSelector": {"a": ""},
        "overhead": {"cpu": "1", "memory": "0"},
        "os": {"a": None},
    }


def test_a_folder_skips_other_files_and_goes_on_after_a_bad_one(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "a.yaml").write_text("a:\n\tb: c\n")
    (tmp_path / "values.yaml").write_text("replicas: 3\n")
    (tmp_path / ".hidden.yaml").write_text(yaml.dump(POD))
    (tmp_path / "deep" / "pod.yml").write_text(yaml.dump(POD))
    errors = []
    found = list(read([tmp_path, tmp_path / "absent"], errors.append))
    assert [manifest.file for manifest in found] == [str(tmp_path / "deep" / "pod.yml")]
    assert [str(error).split(": ")[1][:12] for error in errors] == ["indented wit", "No such file"]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as sparse:
        sparse.truncate(files.MAX_BYTES + 1)
    with pytest.raises(BerthError, match="larger than the limit"):
        list(read([tmp_path / "huge.yaml"]))


@pytest.mark.parametrize("dump", [yaml.dump, json.dumps])
def test_a_whole_number_with_a_point(dump):
    assert replicas(*objects(dump(builders.deployment("web", replicas=3.0)))) == 3


def test_one_pod_of_two_billion():
    workload = builders.deployment("web", replicas=2_000_000_000)
    assert replicas(workload) == 2_000_000_000
    assert template_pod(workload)["metadata"]["labels"]["app"] == "web"


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_json_and_yaml_agree(value):
    pod = POD | {"extra": value}
    text = json.dumps(pod, ensure_ascii=True)
    assert objects(text) == [pod]
    if "\\ud" not in text:
        assert objects("# as YAML\n" + text) == [pod]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data())
def test_damaged_text_never_crashes(data):
    text = data.draw(st.sampled_from([yaml.dump, json.dumps]))(builders.deployment("web", cpu=1))
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text("-:[]{},&*!|'\"\t\n #1a<?", max_size=4))
    try:
        for manifest in parse(text[:at] + damage + text[at + data.draw(st.integers(0, 9)) :], "f"):
            if manifest.kind == "Deployment":
                assert template_pod(manifest.object)["spec"]["schedulerName"]
    except BerthError as error:
        assert str(error)


def test_many_merges_into_one_mapping_take_memory_in_proportion():
    text = "apiVersion: v1\nkind: ConfigMap\ndata:\n"
    text += "".join(f"  <<: {{k{index}: v}}\n" for index in range(3000))
    tracemalloc.start()
    try:
        assert len(objects(text)[0]["data"]) == 3000
        assert tracemalloc.get_traced_memory()[1] < 100 * len(text)
    finally:
        tracemalloc.stop()
