from tests.parity import generator
from tests.parity.shrink import shrink


def test_only_what_the_failure_needs_is_left():
    def still_fails(scenario):
        found = {item["metadata"]["name"]: item for item in scenario.objects}
        return "urgent" in found and "pods" in found.get("n1", {}).get("status", {}).get(
            "allocatable", {}
        )

    small = shrink(generator.scenario(0), still_fails)

    priority, node = small.objects
    assert priority["metadata"] == {"name": "urgent"}
    assert node["metadata"] == {"name": "n1"}
    assert {part: list(amounts) for part, amounts in node["status"].items()} == {
        "allocatable": ["pods"]
    }
    assert len(small.profiles) == 1
