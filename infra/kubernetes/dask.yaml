apiVersion: v1
kind: Service
metadata: { name: scheduler, namespace: semdist }
spec:
  type: ClusterIP
  selector: { app: scheduler }
  ports: [{ port: 8786 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: scheduler, namespace: semdist }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: scheduler } }
  template:
    metadata: { labels: { app: scheduler } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: home, emptyDir: {} }
      containers:
        - name: scheduler
          image: registry.invalid/semdist
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { cpu: "1", memory: 2Gi }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/semdist }
          args: [dask, scheduler, --protocol=tls, --port=8786, "--dashboard-address=127.0.0.1:0"]
          env:
            - { name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True" }
            - name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE
              valueFrom: { secretKeyRef: { name: logins, key: dask } }
            - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT
              valueFrom: { secretKeyRef: { name: logins, key: dask } }
          # Only at the start, since the scheduler logs each probe as a failed handshake.
          startupProbe: { tcpSocket: { port: 8786 }, periodSeconds: 2, failureThreshold: 150 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: semdist }
spec:
  replicas: 4
  strategy: { type: Recreate }
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: home, emptyDir: {} }
      containers:
        - name: worker
          image: registry.invalid/semdist
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: "8", memory: 18Gi }
            limits: { cpu: "8", memory: 18Gi }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/semdist }
          args:
            - dask
            - worker
            - tls://scheduler:8786
            - --nthreads=8  # as many as the pod has cores: few large pods do better than many small
            - --memory-limit=16GiB  # under the pod's, so that the nanny acts before the kernel
            - --worker-port=9000
            - --nanny-port=9001
            - --dashboard-address=127.0.0.1:0
          env:
            - { name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True" }
            - name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE
              valueFrom: { secretKeyRef: { name: logins, key: dask } }
            - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT
              valueFrom: { secretKeyRef: { name: logins, key: dask } }
          envFrom: [{ secretRef: { name: object-store } }]
