# Goes to /etc/kubernetes/berth/config.yaml on each control-plane machine.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# kube-scheduler's own Lease, so that the two never schedule at once: not while the machines change
# over one by one, and not if `kubeadm upgrade` brings kube-scheduler back.
leaderElection:
  resourceName: kube-scheduler
  resourceNamespace: kube-system
profiles:
  - schedulerName: default-scheduler
  - schedulerName: berth
