# What every team may reach. Delete a line, and all of them lose that host.
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: base, atespace: shared}
spec:
  egress:
    allowlist:
      hosts:
        - host: api.github.com
        - host: pypi.org
