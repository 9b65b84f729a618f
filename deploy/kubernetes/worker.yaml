# Works on runs, each in Grappy's own sandbox of namespaces. Needs Kubernetes 1.33, for user namespaces.
# Scale it alone:  kubectl --namespace grappy scale deployment grappy-worker --replicas 5
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grappy-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: worker }
    spec:
      automountServiceAccountToken: false
      # Else the service's name would give the pod variables that begin with GRAPPY_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      # No user in this pod, not even root, is a user of the node.
      hostUsers: false
      # The pod's first process then reaps orphans.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
      containers:
        - name: worker
          image: grappy
          args: [worker]
          ports:
            - { name: monitor, containerPort: 9090 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # The defaults forbid making namespaces and mounting a /proc. Tests get Grappy's own filter instead.
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
          # For two runs at once and the cache of environments.
          resources:
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 30Gi }
            limits: { memory: 10Gi }
          # Named, so that no pod starts without it: each would make an SQLite database of its own.
          env:
            - name: GRAPPY_DATABASE_URL
              valueFrom: { secretKeyRef: { name: grappy-settings, key: GRAPPY_DATABASE_URL } }
          envFrom:
            - secretRef: { name: grappy-settings }
            - configMapRef: { name: grappy-pods }
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: monitor }
            timeoutSeconds: 10
          volumeMounts:
            - { name: home, mountPath: /var/lib/grappy }
            - { name: tmp, mountPath: /tmp }
            - { name: keys, mountPath: /run/secrets/grappy, readOnly: true }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: keys, secret: { secretName: grappy-keys, defaultMode: 0440 } }
