# A repository may ask for the network, and its tests then reach whatever a worker does. So a worker gets names, the
# database and the public internet, and neither the rest of the cluster nor a cloud's metadata service.
# Add what else it needs at a private address: a database outside this namespace, Enterprise Server, a package index,
# a model or a collector of traces.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: grappy-worker
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: grappy, app.kubernetes.io/component: worker }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: monitor }]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to: [{ podSelector: {} }]
      ports: [{ port: 5432 }]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
