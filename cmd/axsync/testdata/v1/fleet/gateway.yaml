apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: agents}
spec: {egress: {allowlist: {hosts: [{host: a.example.com, port: 443}, {host: b.example.com, port: 443}]}}}
