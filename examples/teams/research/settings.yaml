apiVersion: axsync.io/v1
kind: Settings
metadata: {name: team, atespace: research}
spec:
  gateways:
    - match: {name: agents}
      add: [arxiv.org]
  tasks:
    - match: {name: "reader-*"}
      timeLimit: 8h
