#!/usr/bin/env bash
# Usage: make.sh AXSYNC, where AXSYNC is a binary of commit c766d36. See README.md.
set -euo pipefail
axsync=$(realpath "$1")
cd "$(dirname "$0")"
here=$PWD
export AXSYNC_LOCAL=true USER=

# write STORE: brings a fleet into every state, and keeps its home and its saved plan.
write() {
  export AXSYNC_HOME=$work/$1/home
  mkdir "$work/$1" && cp -r "$here/fleet" "$work/$1" && cd "$work/$1/fleet"
  cp "$here/retired.yaml" .
  "$axsync" apply --yes --wait --wait-timeout 3s || true
  rm retired.yaml
  "$axsync" apply --yes
  "$axsync" quarantine quarantined --reason 'odd traffic'
  "$axsync" suspend suspended
  "$axsync" freeze --reason audit
  for volume in "$AXSYNC_HOME"/actors/*/volumes/workspace; do touch "$volume/go"; done
  "$axsync" watch unnoticed
  sed -i s/b.example.com/c.example.com/ gateway.yaml
  "$axsync" unfreeze
  "$axsync" plan --out plan.json
  "$axsync" freeze --reason audit
  mv plan.json "$here/$1-plan.json"
  "$axsync" local down
  (cd "$AXSYNC_HOME" && tar --owner 0 --group 0 --numeric-owner --exclude scratch --exclude info -czf "$here/$1-home.tar.gz" ./*.db actors)
}

work=$(mktemp -d /tmp/v1.XXXX)
redis-server --port 0 --unixsocket "$work/redis.sock" --save '' >/dev/null &
trap 'kill $!; rm -rf "$work"' EXIT
write sqlite
AXSYNC_REDIS=unix://$work/redis.sock write redis

# Each key that does not expire, as the commands that write it.
redis-cli -s "$work/redis.sock" --raw eval '
  local lines = {}
  local function add(...)
    local words = {}
    for _, word in ipairs({...}) do
      table.insert(words, "\"" .. word:gsub("[%c\"\\\128-\255]", function(c) return string.format("\\x%02x", c:byte()) end):gsub("\\x22", "\\\"") .. "\"")
    end
    table.insert(lines, table.concat(words, " "))
  end
  for _, key in ipairs(redis.call("keys", "*")) do
    local kind = redis.call("type", key).ok
    if redis.call("ttl", key) > 0 then
    elseif kind == "string" then add("set", key, redis.call("get", key))
    elseif kind == "set" then add("sadd", key, unpack(redis.call("smembers", key)))
    elseif kind == "list" then for _, item in ipairs(redis.call("lrange", key, 0, -1)) do add("rpush", key, item) end
    elseif kind == "hash" then for _, field in ipairs(redis.call("hkeys", key)) do add("hset", key, field, redis.call("hget", key, field)) end
    else return redis.error_reply(key .. " is a " .. kind) end
  end
  return lines' 0 > "$here/redis-keys.txt"
