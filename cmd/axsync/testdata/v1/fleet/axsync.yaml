fleet: acme
prune: {keep: 876000h}
defaults: {gateway: agents}
tasks:
  - {match: {name: waiting}, dependsOn: [{task: failed, until: Succeeded}]}
