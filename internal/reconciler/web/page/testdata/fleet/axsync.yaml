fleet: acme
tasks:
  - {match: {name: review}, matrix: {count: 60}}
