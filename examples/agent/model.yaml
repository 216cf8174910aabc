# The task gets a placeholder, and the gateway swaps it for the key on the way out.
# Store the key with: axsync local secret set _PROVIDER_ api-key
apiVersion: ax.io/v1alpha1
kind: Model
metadata:
  name: _PROVIDER_
spec:
  provider: _PROVIDER_
  model: _MODEL_
  secretKey:
    name: _PROVIDER_
    key: api-key
