apiVersion: ax.io/v1alpha1
kind: Task
metadata:
  name: agent
spec:
  goal:
    text: Read NOTES.md, and do what it says.
  gateway: {name: agents}
  workspaces:
    - name: project
  resources:
    limits:
      memory: 2Gi
