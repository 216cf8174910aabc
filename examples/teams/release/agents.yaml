# The hosts come from shared/gateway.yaml and settings.yaml.
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: agents, atespace: release}
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: "notes-${ENV}", atespace: release}
spec:
  gateway: {name: agents}
  command: [sh, -c, 'while true; do echo "writing release notes"; sleep 60; done']
