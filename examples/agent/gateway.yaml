# What the agent may reach.
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata:
  name: agents
spec:
  egress:
    allowlist:
      hosts:
        - host: _HOST_
        - host: registry.npmjs.org # to install _TITLE_, if the task lacks it
        #- host: github.com
