"""Random storage: classes, drivers, volumes and claims, and the pod volumes that use them."""

from tests.parity.generator.dice import api_object, requirement
from tests.parity.generator.nodes import HOST, LABELS, OLD_ZONE, REGION, ZONE

BLOCK = "block.example.com"
METERED = "metered.example.com"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
LEAVING = {"deletionTimestamp": "2099-01-01T00:00:00Z", "finalizers": ["example.com/hold"]}


class Storage:
    """Hands out pod volumes, and gathers in `objects` whatever they need."""

    def __init__(self, dice, node_names):
        self.dice = dice
        self.node_names = node_names
        self.objects = []
        self.claims = {}
        self.exclusive = set()
        self.count = 0
        # Distinct sizes, because kube-scheduler picks among equal volumes arbitrarily.
        self.sizes = dice.sample(range(1000, 20_000), 1000)
        self.disks = dice.some(range(5), 1, 2)
        self._classes()
        for name in node_names:
            if dice.chance(0.85):
                drivers = [
                    {"name": driver, "nodeID": name}
                    | dice.maybe(0.85, allocatable={"count": dice.choice([0, 1, 2, 3, 4, 8])})
                    for driver in dice.some([BLOCK, METERED], 1, 3)
                ]
                self._add("CSINode", name, spec={"drivers": drivers})
        for _ in range(dice.randint(0, 10)):
            self._spare()

    def in_use(self, pod):
        """Volumes for a pod that is already placed."""
        return self._volumes(pod, [self._bound] * 3 + [self._disk] * 2 + [self._shareable])

    def wanted(self, pod):
        """Volumes for a pod that is waiting."""
        kinds = [self._bound] * 8 + [self._delayed] * 6 + [self._shared, self._disk] * 4
        return self._volumes(pod, [*kinds, *kinds, self._ephemeral, self._ephemeral, self._broken])

    def _volumes(self, pod, kinds):
        names = [f"v{number}" for number in range(self.dice.choice([1, 1, 1, 2, 2, 3]))]
        sources = {name: self.dice.choice(kinds)(pod, name) for name in names}
        # One claim under two names is a departure, which has its own test.
        return list({str(s): {"name": name, **s} for name, s in sources.items()}.values())

    def _add(self, kind, name=None, metadata=None, **body):
        self.count += 1
        self.objects.append(api_object(kind, name or f"store-{self.count}", metadata, **body))
        return self.objects[-1]

    def _classes(self):
        dice = self.dice
        zones = [
            {"matchLabelExpressions": [{"key": ZONE, "values": dice.some(LABELS[ZONE])}]},
            {"matchLabelExpressions": [{"key": "disk", "values": ["ssd"]}]},
        ]
        delayed = {"volumeBindingMode": "WaitForFirstConsumer"}
        self._add("StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **delayed)
        topologies = dice.some(zones, 0, 2)
        self._add(
            "StorageClass", "zonal", provisioner=BLOCK, allowedTopologies=topologies, **delayed
        )
        self._add("StorageClass", "metered", provisioner=METERED, **delayed)
        self._add("StorageClass", "instant", provisioner=BLOCK)
        self._add("CSIDriver", METERED, spec={"storageCapacity": dice.chance(0.85)})
        for zone in dice.some(LABELS[ZONE], 1, 3):
            self._add(
                "CSIStorageCapacity",
                storageClassName=dice.choice(["metered"] * 5 + ["zonal"]),
                nodeTopology=dice.choice([{"matchLabels": {ZONE: zone}}] * 8 + [{}, None]),
                **dice.maybe(0.9, capacity=dice.choice(["4Gi", "8Gi", "1Ti"])),
                **dice.maybe(0.3, maximumVolumeSize=dice.choice(["1Gi", "12Gi"])),
            )

    def _volume(self, storage_class, reach, metadata, **spec):
        dice = self.dice
        driver = dice.choice([BLOCK, BLOCK, METERED])
        # A few volumes share a handle, and so count once against a node's limit.
        handle = "shared" if dice.chance(0.1) else f"handle-{self.count}"
        source = {"csi": {"driver": driver, "volumeHandle": handle}}
        if dice.chance(0.15) and "volumeAttributesClassName" not in spec:
            source = {"nfs": {"server": "files.example.com", "path": "/"}}
        if dice.chance(reach):
            terms = dice.several(self._reach)
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        spec = {"accessModes": ["ReadWriteOnce"], **source, **spec}
        spec |= {"storageClassName": storage_class, "capacity": {"storage": self._size()}}
        volume = self._add("PersistentVolume", metadata=metadata, spec=spec)
        if dice.chance(0.2):
            attached = {"persistentVolumeName": volume["metadata"]["name"]}
            node = dice.choice(self.node_names)
            self._add(
                "VolumeAttachment", spec={"attacher": driver, "nodeName": node, "source": attached}
            )
        return volume

    def _size(self):
        return f"{self.sizes.pop()}Mi"

    def _reach(self):
        key, values = self.dice.choice([(ZONE, LABELS[ZONE]), (HOST, self.node_names)])
        return {"matchExpressions": [requirement(key, "In", *self.dice.some(values))]}

    def _spare(self, storage_class=None, **spec):
        dice = self.dice
        volume = self._volume(
            storage_class or dice.choice(["local", "local", "local", "zonal"]),
            0.8,
            {"labels": dice.maybe(0.5, speed="fast"), **dice.maybe(0.05, **LEAVING)},
            accessModes=["ReadWriteOnce", *dice.some(["ReadWriteMany"], 0, 1)],
            **dice.maybe(0.1, volumeMode="Block"),
            **dice.maybe(0.05, volumeAttributesClassName="gold"),
            **spec,
        )
        volume["status"] = {"phase": "Available" if dice.chance(0.9) else "Released"}

    def _claim(self, pod, name=None, metadata=None, **spec):
        size = self.dice.choice(["500Mi", "1Gi", "4Gi", "6G", "12Gi"])
        spec = {"accessModes": ["ReadWriteOnce"], **spec}
        spec["resources"] = {"requests": {"storage": size}}
        metadata = {"namespace": pod["namespace"], **(metadata or {})}
        return self._add("PersistentVolumeClaim", name, metadata, spec=spec)

    def _mount(self, claim, share=True):
        name = claim["metadata"]["name"]
        if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
            self.exclusive.add(name)
        if share:
            self.claims.setdefault(claim["metadata"]["namespace"], []).append(name)
        return {"persistentVolumeClaim": {"claimName": name}}

    def _bound_claim(self, pod, name=None):
        dice = self.dice
        labels = {}
        for key in dice.some([ZONE, ZONE, OLD_ZONE, REGION], 0, 2):
            values = dice.some(LABELS.get(key, LABELS[ZONE]), 1, dice.choice([1, 1, 2]))
            labels[key] = "__".join(values)
        modes = [dice.choice(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])]
        volume = self._volume("instant", 0.25, {"labels": labels}, accessModes=modes)
        spec = {"volumeName": volume["metadata"]["name"], "storageClassName": "instant"}
        return self._claim(pod, name, {"annotations": BOUND}, accessModes=modes, **spec)

    def _delayed_claim(self, pod, name=None):
        dice = self.dice
        storage_class = dice.choice(["local", "zonal", "metered"])
        annotations = {}
        spec = {
            "storageClassName": storage_class,
            **dice.maybe(0.15, selector={"matchLabels": {"speed": "fast"}}),
            **dice.maybe(0.15, accessModes=["ReadWriteMany"]),
            **dice.maybe(0.06, volumeMode="Block"),
        }
        if dice.chance(0.08):
            annotations["volume.beta.kubernetes.io/storage-class"] = spec.pop("storageClassName")
        if dice.chance(0.1):
            annotations["volume.kubernetes.io/selected-node"] = dice.choice(self.node_names)
        claim = self._claim(pod, name, {"annotations": annotations}, **spec)
        if dice.chance(0.12):
            reserved = {"namespace": pod["namespace"], "name": claim["metadata"]["name"]}
            self._spare(storage_class, claimRef=reserved)
        return claim

    def _bound(self, pod, _):
        return self._mount(self._bound_claim(pod))

    def _delayed(self, pod, _):
        return self._mount(self._delayed_claim(pod))

    def _shared(self, pod, name):
        if claims := self.claims.get(pod["namespace"]):
            return {"persistentVolumeClaim": {"claimName": self.dice.choice(claims)}}
        return self._bound(pod, name)

    def _shareable(self, pod, name):
        """Two holders of a ReadWriteOncePod claim are a departure, which has its own test."""
        source = self._shared(pod, name)
        exclusive = source["persistentVolumeClaim"]["claimName"] in self.exclusive
        return self._bound(pod, name) if exclusive else source

    def _ephemeral(self, pod, name):
        dice = self.dice
        if dice.chance(0.9):
            make = dice.choice([self._bound_claim, self._delayed_claim])
            claim = make(pod, f"{pod['name']}-{name}")
            # Without a uid, the owner is given that of the pod once it is created.
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "controller": True}
            claim["metadata"]["ownerReferences"] = [owner | dice.maybe(0.1, uid="stranger")]
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}

    def _broken(self, pod, _):
        dice = self.dice
        fault = dice.choice(["missing", "unbound", "unfinished", "lost", "leaving", "no volume"])
        if fault == "missing":
            return {"persistentVolumeClaim": {"claimName": "missing"}}
        if fault == "unbound":
            claim = self._claim(pod, storageClassName=dice.choice(["instant", "unknown", ""]))
            return self._mount(claim, share=False)
        claim = self._bound_claim(pod)
        if fault == "unfinished":
            del claim["metadata"]["annotations"]
        elif fault == "lost":
            claim["status"] = {"phase": "Lost"}
        elif fault == "leaving":
            claim["metadata"] |= LEAVING
        else:
            claim["spec"]["volumeName"] = "missing"
        return self._mount(claim, share=False)

    def _disk(self, *_):
        dice = self.dice
        name = dice.choice(["one", "one", "one", "two"])
        mode = {"readOnly": dice.chance(0.3)}
        iscsi = {"targetPortal": "192.0.2.1:3260", "iqn": f"iqn.2001-04.com.example:{name}"}
        monitors = dice.some(["192.0.2.1:6789", "192.0.2.2:6789"])
        disks = [
            {"gcePersistentDisk": {"pdName": name, **mode}},
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}", **mode}},
            {"iscsi": {**iscsi, "lun": dice.randint(0, 1), **mode}},
            {"rbd": {"monitors": monitors, "image": name, **mode}},
            dice.choice([{"csi": {"driver": BLOCK}}, {"emptyDir": {}}]),
        ]
        return disks[dice.choice(self.disks)]
