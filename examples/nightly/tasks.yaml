# Chooses the night's work. An agent would list new commits or open issues here.
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: pick}
spec:
  command: [sh, -c, 'printf "%s\n" api/login api/search docs/install web/cart web/home web/pay > "$AX_OUTPUT_FILE"']
---
# One member for each suite. That of the web suite fails at its first try.
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: check}
spec:
  command:
    - sh
    - -ec
    - |
      if [ "$AX_MATRIX_SUITE" = web ] && [ "$AX_RUN_RETRY" = 0 ]; then
        echo "the browser did not start"
        exit 1
      fi
      grep -c "^$AX_MATRIX_SUITE/" "$AX_DEPENDENCIES_DIR/pick" > "$AX_OUTPUT_FILE"
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: summary}
spec:
  command:
    - sh
    - -ec
    - |
      cd "$AX_DEPENDENCIES_DIR"
      total=0
      for member in *; do
        count=$(cat "$member")
        total=$((total + count))
        echo "$member: $count"
      done > "$AX_OUTPUT_FILE"
      echo "checked in all: $total" >> "$AX_OUTPUT_FILE"
