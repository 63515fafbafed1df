apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-scheduler, namespace: berth-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
    spec:
      serviceAccountName: berth-scheduler
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/component: scheduler}
      containers:
        - name: berth
          image: berth
          args:
            - run
            - --metrics-listen=:10251
            # The pod's own address, since the leader publishes it for the standby to call.
            - --admission-listen=[$(POD_IP)]:8443
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            - --tls-ca=/etc/berth/tls/ca.crt
            - --token-file=/etc/berth/token/token
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: admission, containerPort: 8443}
            - {name: http, containerPort: 10251}
          # Each call to a frozen replica costs another scheduler a second, so it soon gets none.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # Calls keep coming until the Service has heard that this pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          # No limits: memory grows with the cluster, and a throttled leader renews late.
          resources:
            requests: {cpu: 200m, memory: 256Mi}
          volumeMounts:
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            - {name: token, mountPath: /etc/berth/token, readOnly: true}
      volumes:
        # Naming the keys holds the pod back until the controller has written them.
        - name: tls
          secret:
            secretName: berth-scheduler-tls
            items:
              - {key: ca.crt, path: ca.crt}
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
        - name: token
          secret:
            secretName: berth-tokens
            items:
              - {key: scheduler, path: token}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: berth-scheduler, namespace: berth-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
