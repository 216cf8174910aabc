apiVersion: axsync.io/v1
kind: Settings
metadata: {name: team, atespace: release}
spec:
  gateways:
    - match: {name: agents}
      add: [registry.npmjs.org]
