fleet: triage
tasks:
  # Issues that get the label together take turns.
  - match: {name: triage}
    overlap: queue
    timeLimit: 30m
