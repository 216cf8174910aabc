# Runs offline. To see a night go by now:
#   axsync run --local examples/nightly --var 'WHEN=@every 30s'
#   axsync output summary --local --fleet nightly
fleet: nightly
vars:
  WHEN: "0 3 * * *"
defaults:
  workspace: fresh
tasks:
  - match: {name: pick}
    schedule: ${WHEN}
    timeZone: Europe/Berlin
  - match: {name: check}
    matrix: {SUITE: [api, docs, web]}
    dependsOn: [{task: pick, until: Succeeded}]
    retries: 2
    retryDelay: 2s
  - match: {name: summary}
    dependsOn: [{task: check, until: Succeeded}]
