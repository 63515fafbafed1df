"""Random containers: requests in every form, host ports, images and resizes in progress."""

from tests.parity.generator.nodes import GPU, HUGE, IMAGES, NIC

MEBIBYTE = 1 << 20
IMAGE_NAMES = [*IMAGES, "example.com/db", "example.com:5000/tool", "nginx", "example.com/rare:9"]


def containers(dice, size):
    """The part of a pod's spec that takes room. `size` is about the millicores it asks for."""
    spec = {"containers": [_container(dice, "main", size)]}
    if dice.chance(0.25):
        spec["containers"].append(_container(dice, "helper", size // 3))
    if dice.uses("init", 0.2):
        spec["initContainers"] = [
            _container(dice, f"init-{number}", size) | dice.maybe(0.5, restartPolicy="Always")
            for number in range(dice.randint(1, 3))
        ]
    everyone = spec["containers"] + spec.get("initContainers", [])
    if dice.uses("ports", 0.14):
        port = dice.choice([80, 80, 443])
        dice.choice(everyone)["ports"] = [
            {
                "containerPort": port,
                "hostPort": port,
                **dice.maybe(0.25, protocol=dice.choice(["TCP", "UDP"])),
                **dice.maybe(0.3, hostIP=dice.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2", "::"])),
            }
        ]
    if dice.uses("pod-level", 0.08):
        # The API server wants these to cover the containers' own requests.
        ample = {"cpu": f"{size * len(everyone) + 50}m", "memory": f"{3 * size * len(everyone)}Mi"}
        chosen = {name: ample[name] for name in dice.some(ample)}
        spec["resources"] = {dice.choice(["requests", "requests", "limits"]): chosen}
        for container in everyone:
            for amounts in container["resources"].values():
                amounts.pop(HUGE, None)
    if dice.uses("overhead", 0.08):
        spec["runtimeClassName"] = "sandboxed"
    return spec


def _container(dice, name, size):
    requests, limits = {}, {}
    if dice.chance(0.85):
        millicores = dice.randint(size // 3, size)
        requests["cpu"] = dice.choice([f"{millicores}m"] * 6 + [f"{millicores / 1000}", "0"])
    if dice.chance(0.85):
        mebibytes = dice.randint(size // 2, size * 3 - 1)
        forms = [f"{mebibytes}M", f"{mebibytes}e6", f"{mebibytes * MEBIBYTE}500m", "0"]
        requests["memory"] = dice.choice([f"{mebibytes}Mi"] * 5 + forms)
    if dice.chance(0.1):
        requests["ephemeral-storage"] = dice.choice(["500Mi", "6Gi", "15G"])
    if dice.chance(0.1):
        requests, limits = {}, requests
    if dice.uses("devices", 0.08):
        limits[dice.choice([GPU, GPU, NIC])] = dice.choice(["0", "1", "1", "2", "4"])
    if "cpu" in requests and dice.uses("hugepages", 0.03):
        limits[HUGE] = dice.choice(["64Mi", "512Mi"])
    resources = {"requests": requests, "limits": limits}
    return {"name": name, "image": dice.choice(IMAGE_NAMES), "resources": resources}


def drop_taken_ports(spec, taken):
    """Two pods that hold one port of a node are a departure, which has its own test."""
    for container in spec["containers"] + spec.get("initContainers", []):
        for port in container.get("ports", []):
            held = port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0")
            if held in taken:
                del container["ports"]
            taken.add(held)


def resize(dice, spec):
    """The status of a pod whose containers hold other amounts than its spec asks for."""

    def amounts():
        both = {"cpu": f"{dice.randint(1, 1500)}m", "memory": f"{dice.randint(1, 3000)}Mi"}
        return {name: both[name] for name in dice.some(both)}

    def statuses(field):
        return [
            {
                "name": container["name"],
                **dice.maybe(0.8, resources={"requests": amounts()} if dice.chance(0.9) else {}),
                **dice.maybe(0.6, allocatedResources=amounts()),
            }
            for container in spec.get(field, [])
        ]

    reason = dice.choice(["Infeasible", "Deferred"])
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {
        "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers"),
        **dice.maybe(0.5, conditions=[pending]),
    }
