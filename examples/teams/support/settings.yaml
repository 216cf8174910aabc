apiVersion: axsync.io/v1
kind: Settings
metadata: {name: team, atespace: support}
spec:
  gateways:
    - match: {name: agents}
      add: [tickets.example.com]
