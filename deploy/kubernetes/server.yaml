# Takes deliveries and serves the dashboard. It runs no repository's code, and meets the "restricted" pod standard.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grappy-server
spec:
  # GitHub does not send a delivery again, so one stays up while the other is replaced.
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: server }
    spec:
      automountServiceAccountToken: false
      # Else the service's name would give the pod variables that begin with GRAPPY_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: grappy
          args: [serve, --workers, "0"]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: monitor, containerPort: 9090 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          # Lets the service stop sending requests before the server stops taking them.
          lifecycle:
            preStop: { sleep: { seconds: 5 } }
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
---
apiVersion: v1
kind: Service
metadata:
  name: grappy
spec:
  selector: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: server }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: grappy-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: server }
