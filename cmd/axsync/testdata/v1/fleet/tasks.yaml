apiVersion: ax.io/v1alpha1
kind: Workspace
metadata: {name: desk}
spec:
  setup:
    commands: ['echo >> setups']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: running}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: succeeded}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exit 0']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: failed}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exit 3']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: quarantined}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: declared}
spec:
  workspace: {name: desk}
  suspend: true
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: suspended}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: waiting}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: unnoticed}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; until [ -e go ]; do sleep 0.1; done']
