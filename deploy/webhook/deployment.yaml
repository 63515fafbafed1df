apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-webhook, namespace: berth-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: webhook}
    spec:
      serviceAccountName: berth-webhook
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/component: webhook}
      containers:
        - name: berth
          image: berth
          args:
            - webhook
            - --listen=:8443
            - --metrics-listen=:10252
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            - --token-file=/etc/berth/token/token
            # Calls keep coming until the Service has heard that this pod is leaving.
            - --drain-seconds=5
          ports:
            - {name: https, containerPort: 8443}
            - {name: http, containerPort: 10252}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            - {name: token, mountPath: /etc/berth/token, readOnly: true}
      volumes:
        # Naming the keys holds the pod back until the controller has written them.
        - name: tls
          secret:
            secretName: berth-webhook-tls
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
        - name: token
          secret:
            secretName: berth-tokens
            items:
              - {key: webhook, path: token}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: berth-webhook, namespace: berth-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: webhook}
