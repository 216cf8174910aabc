# The hosts come from shared/gateway.yaml and settings.yaml.
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: agents, atespace: research}
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: "reader-${ENV}", atespace: research}
spec:
  gateway: {name: agents}
  command: [sh, -c, 'while true; do echo "reading papers"; sleep 60; done']
