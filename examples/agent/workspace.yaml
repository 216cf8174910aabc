apiVersion: ax.io/v1alpha1
kind: Workspace
metadata:
  name: project
spec:
  #git:
  #  - repo: https://github.com/acme/app
  files:
    - path: NOTES.md
      content: |
        Write hello.sh, a script that prints a greeting. Run it, and say what it printed.
