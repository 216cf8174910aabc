# Three teams in two environments. Every host is written once.
fleet: teams

gateways:
  # Each team's Gateway starts from the shared one.
  - match: {name: agents}
    extends: [shared/base]

environments:
  staging:
    vars: {ENV: staging}
    rollout: {waves: false}
    gateways:
      - match: {atespace: shared}
        add: [staging.example.com]
  prod:
    after: {environment: staging, soak: 30m}
    vars: {ENV: prod}
    defaults: {checkpoint: 15m}
    gateways:
      - match: {atespace: shared}
        add: [app.example.com]
    policy:
      rules:
        - {name: no-debug, for: Task, deny: task.debug, message: debug opens a shell}

policy:
  approvers: [acme/platform]
  # A folder may define objects only in its atespace, and a change there needs its team's review.
  owners:
    - {paths: ["shared/**"], atespaces: [shared], approvers: [acme/platform]}
    - {paths: ["release/**"], atespaces: [release], approvers: [acme/release]}
    - {paths: ["research/**"], atespaces: [research], approvers: [acme/research]}
    - {paths: ["support/**"], atespaces: [support], approvers: [acme/support]}
