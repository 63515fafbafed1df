"""A cluster of one real node on this machine: kubelet and containerd, in namespaces of their own.

It needs root, and Debian's packages in `REQUIRED_PACKAGES`.
"""

import secrets
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from berth.sandbox.programs import kubernetes_program
from tests.node import images, machine
from tests.support import eventually
from tests.support.cluster import Cluster

REQUIRED_PACKAGES = (
    "buildah busybox-static containerd containernetworking-plugins debootstrap iproute2 runc"
)
_PROGRAMS = ("buildah", "busybox", "containerd", "debootstrap", "ip", "runc")
_INNER_URL = "https://127.0.0.1:443"


class RealNode(Cluster):
    """A context with the whole control plane, kube-scheduler included, and the node `name`.

    Pods from `tests.support.builders` really run. With `berth_image`, so does `berth:dev`, built
    from the Dockerfile. Manifests written to `static_pods` become static pods.
    """

    name = machine.NAME

    def __init__(self, *, berth_image=False, kube_scheduler=True):
        super().__init__(
            [
                # There is no kube-proxy. The API server answers on its own Service's address, and
                # routes a call for any other Service to one of its endpoints.
                "--bind-address=0.0.0.0",
                "--secure-port=443",
                "--enable-aggregator-routing",
                "--kubelet-preferred-address-types=InternalIP",
                "--enable-admission-plugins=NodeRestriction",
            ]
        )
        self._berth_image = berth_image
        self._kube_scheduler = kube_scheduler
        self._kubelet_token = secrets.token_urlsafe(32)
        self._scheduler_token = secrets.token_urlsafe(32)

    def __enter__(self):
        missing = [program for program in _PROGRAMS if not shutil.which(program)]
        assert not missing, f"no {missing[0]}: run `apt-get install {REQUIRED_PACKAGES}`"
        super().__enter__()
        try:
            self._start_node()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        super().__exit__(*error)
        # The containers died with their PID namespace, so nothing removed their cgroups.
        for parent in (*Path("/sys/fs/cgroup").glob("*/k8s.io"), Path("/sys/fs/cgroup/k8s.io")):
            for group in (*parent.glob("*/"), parent):
                with suppress(OSError):
                    group.rmdir()

    def start_api_server(self):
        if not hasattr(self, "_machine"):
            self._machine = self.processes.start(
                "machine", [sys.executable, machine.__file__, str(self.port), self.directory]
            )
            self._machine.wait_until((self.directory / machine.READY).exists)
        super().start_api_server()

    def _start(self, name, *flags, log=None):
        if name != "kube-apiserver":
            return super()._start(name, *flags, log=log)
        command = [*self._enter("--net"), kubernetes_program(name), *flags]
        return self.processes.start(name, command, cwd=self.directory)

    def _enter(self, *namespaces):
        return ["nsenter", f"--target={self._machine.pid}", *namespaces]

    def _write_credentials(self):
        super()._write_credentials()
        with (self.directory / "tokens.csv").open("a") as tokens:
            print(
                self._kubelet_token,
                f"system:node:{self.name},kubelet,system:nodes",
                sep=",",
                file=tokens,
            )
            print(self._scheduler_token, "system:kube-scheduler,scheduler", sep=",", file=tokens)

    def scheduler_kubeconfig(self):
        """What kubeadm gives kube-scheduler, for use in the node's own network."""
        return self.write_kubeconfig("scheduler", self._scheduler_token, _INNER_URL)

    def ctr(self, *args):
        """Run containerd's client on the kubelet's containers and images."""
        done = self._start_inside("ctr", "ctr", "-n", "k8s.io", *args)
        assert done.wait() == 0, done.output()

    def load_image(self, archive):
        self.ctr("images", "import", archive)
        archive.unlink()

    def _start_inside(self, name, *command):
        pids = f"--pid=/proc/{self._machine.pid}/ns/pid_for_children"
        return self.processes.start(
            name, [*self._enter("--net", "--mount", "--uts", pids), *command]
        )

    def _start_node(self):
        archives = [images.build_pause(self.directory)]
        if self._berth_image:
            archives.append(images.build_berth(self.directory))
        self.start_controller_manager()
        if self._kube_scheduler:
            self.start_kube_scheduler()

        configuration = machine.write_containerd_configuration(self.directory, images.PAUSE)
        containerd = self._start_inside("containerd", "containerd", f"--config={configuration}")
        containerd.wait_until(lambda: "successfully booted" in containerd.output())
        for archive in archives:
            self.load_image(archive)

        self.static_pods = self.directory / "static-pods"
        self.static_pods.mkdir()
        configuration = self.directory / "kubelet.yaml"
        configuration.write_text(yaml.safe_dump(machine.kubelet_configuration(self.static_pods)))
        kubeconfig = self.write_kubeconfig("kubelet", self._kubelet_token, _INNER_URL)
        self.kubelet = self._start_inside(
            "kubelet",
            kubernetes_program("kubelet"),
            f"--config={configuration}",
            f"--kubeconfig={kubeconfig}",
            f"--node-ip={machine.ADDRESS}",
        )
        self.kubelet.wait_until(lambda: self.api.find("Node", self.name))
        eventually(lambda: not self.api.get("Node", self.name)["spec"].get("taints"), timeout=180)
