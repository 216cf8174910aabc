apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: coding}
spec:
  egress:
    allowlist:
      hosts: [{host: api.anthropic.com}, {host: api.github.com}, {host: proxy.example.com}]
---
apiVersion: ax.io/v1alpha1
kind: Gateway
metadata: {name: research}
spec:
  egress:
    allowlist:
      hosts: [{host: api.anthropic.com}, {host: "*.wikipedia.org"}, {host: arxiv.org, port: 80}]
---
apiVersion: ax.io/v1alpha1
kind: Model
metadata: {name: claude}
spec: {provider: anthropic, model: claude-sonnet-4-5, secretKey: {name: anthropic, key: api-key}}
