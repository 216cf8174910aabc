apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: retired}
spec:
  workspace: {name: desk}
  command: [sh, -c, 'echo >> starts; echo "start $(wc -l < starts), set up $(wc -l < setups)"; exec sleep 1000']
