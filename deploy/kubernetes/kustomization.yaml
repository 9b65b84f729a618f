# docs/operations.md has the steps, and what the sandbox trusts. PostgreSQL is yours to bring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: grappy
resources:
  - server.yaml
  - worker.yaml
  - network.yaml
images:
  # Built from deploy/Containerfile, and pushed to where your cluster pulls from.
  - name: grappy
    newName: registry.example.com/grappy
    newTag: latest
configMapGenerator:
  - name: grappy-pods
    literals:
      # Below the volume, so that Grappy makes it, for itself alone.
      - GRAPPY_HOME=/var/lib/grappy/home
      - GRAPPY_LISTEN=0.0.0.0:8080
      - GRAPPY_MONITOR_LISTEN=0.0.0.0:9090
      - GRAPPY_LOG_FORMAT=json
      - GRAPPY_PRIVATE_KEY_FILE=/run/secrets/grappy/app.pem
      - GRAPPY_SIGNING_KEY_FILE=/run/secrets/grappy/signing-key.pem
