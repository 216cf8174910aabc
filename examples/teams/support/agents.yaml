# The hosts come from shared/gateway.yaml and settings.yaml.
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: agents, atespace: support}
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: "triage-${ENV}", atespace: support}
spec:
  gateway: {name: agents}
  command: [sh, -c, 'while true; do echo "sorting tickets"; sleep 60; done']
