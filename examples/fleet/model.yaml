# The key stays in a Secret. Tasks get a placeholder, and the gateway swaps it on the way out.
apiVersion: ax.io/v1alpha1
kind: Model
metadata:
  name: claude
spec:
  provider: anthropic
  model: claude-sonnet-5
  secretKey:
    name: anthropic
    key: api-key
