fleet: example
defaults:
  agent:
    use: _CLI_
  timeLimit: 1h
  # For a private repository, and to push: axsync local secret set git token
  #git:
  #  tokens: {github.com: {name: git, key: token}}
