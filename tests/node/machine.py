"""The node's machine: private network, mount, PID and host-name namespaces.

Run as `machine.py PORT DIRECTORY`, it becomes their first process, and all that runs in them ends
with it. The network has no route out. The one way in is a relay from PORT on the outer loopback to
the API server.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

NAME = "real-node"
ADDRESS = "10.244.0.1"
READY = "machine-ready"

_SETUP = f"""
hostname {NAME}
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done

# The kubelet insists on these values, and they belong to the whole host. Show it copies.
for folder in vm kernel; do mount --bind -o ro /proc/sys/$folder /proc/sys/$folder; done
show() {{ copy=$(mktemp -p /run); echo $2 > $copy; mount --bind $copy /proc/sys/$1; }}
show vm/overcommit_memory 1
show kernel/panic 10
show kernel/panic_on_oops 1

ip link set lo up
ip address add 10.96.0.1/32 dev lo
# A bridge with no address of its own borrows a pod's. When pods come and go it then changes, and
# the other pods cannot reach the node until their ARP entries expire.
ip link add pods address 02:00:00:00:00:01 type bridge
ip address add {ADDRESS}/16 dev pods
ip link set pods up
"""


def write_containerd_configuration(directory, pause_image):
    networks = directory / "networks"
    networks.mkdir()
    addresses = {"type": "host-local", "subnet": "10.244.0.0/16", "gateway": ADDRESS}
    bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "ipam": addresses}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    (networks / "pods.conflist").write_text(json.dumps(network))
    path = directory / "containerd.toml"
    path.write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause_image}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "/usr/lib/cni"
        conf_dir = "{networks}"
    """)
    return path


def kubelet_configuration(static_pods):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "staticPodPath": str(static_pods),
        "volumePluginDir": "/var/lib/volume-plugins",
        "resolvConf": "",
        # Nothing answers there, but with no address every pod would get a warning.
        "clusterDNS": ["10.96.0.10"],
        # Only this machine's own network can reach the kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # Leave the host's cgroup tree, firewall and kernel settings as they are.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "featureGates": {"KubeletInUserNamespace": True},
        # A changed Secret reaches its pods at this pace.
        "syncFrequency": "5s",
    }


async def _copy(source, target):
    with closing(target), suppress(OSError):
        while data := await source.read(1 << 16):
            target.write(data)
            await target.drain()


async def _relay(outer_reader, outer_writer):
    with closing(outer_writer), suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", 443)
        await asyncio.gather(_copy(outer_reader, writer), _copy(reader, outer_writer))


async def _serve(listener, directory):
    server = await asyncio.start_server(_relay, sock=listener)
    (directory / READY).touch()
    await server.serve_forever()


def _outside(port, directory):
    # A socket stays in the network namespace where it was made.
    listener = socket.create_server(("127.0.0.1", int(port)))
    listener.set_inheritable(True)
    flags = ["--net", "--mount", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
    again = [sys.executable, __file__, "--inside", str(listener.fileno()), directory]
    os.execvp("unshare", ["unshare", *flags, *again])


def _inside(descriptor, directory):
    assert os.getpid() == 1, "the setup must not run in the host's namespaces"
    subprocess.run(["sh", "-ec", _SETUP], check=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans come to the first process.
    asyncio.run(_serve(socket.socket(fileno=int(descriptor)), Path(directory)))


if __name__ == "__main__":
    (_inside if sys.argv[1] == "--inside" else _outside)(*sys.argv[-2:])
