# Goes to /etc/kubernetes/manifests/berth.yaml on each control-plane machine.
apiVersion: v1
kind: Pod
metadata:
  name: berth-scheduler
  namespace: kube-system
  labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
spec:
  priorityClassName: system-node-critical
  # The pod network's own pods may be waiting for a scheduler.
  hostNetwork: true
  enableServiceLinks: false
  securityContext:
    # Only root may read scheduler.conf.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: berth
      # Name your own copy of the image here.
      image: berth:dev
      args:
        - run
        - --config=/etc/kubernetes/berth/config.yaml
        - --replace-kube-scheduler
        - --metrics-listen=127.0.0.1:10251
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
      startupProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: 10251}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: 10251}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 10251}
        periodSeconds: 5
        timeoutSeconds: 3
      resources:
        requests: {cpu: 200m, memory: 256Mi}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
        - {name: policy, mountPath: /etc/kubernetes/berth, readOnly: true}
        # The kubeconfig's certificates are unpacked here.
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
    - name: policy
      hostPath: {path: /etc/kubernetes/berth, type: Directory}
    - name: tmp
      emptyDir: {medium: Memory, sizeLimit: 64Mi}
