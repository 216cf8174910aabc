# Stands in for an agent, so that the example needs no model. The run at its creation has no inputs.
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: triage}
spec:
  command:
    - sh
    - -ec
    - |
      [ -n "$AX_INPUT_NUMBER" ] || exit 0
      printf 'Issue %s: %s\n%s\n' "$AX_INPUT_NUMBER" "$AX_INPUT_TITLE" "$AX_INPUT_BODY" > "$AX_OUTPUT_FILE"
