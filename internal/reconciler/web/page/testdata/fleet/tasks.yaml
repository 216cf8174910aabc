apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: triage}
spec:
  gateway: {name: coding}
  command: [echo, "<img src=x onerror=alert(1)>"]
  env: [{name: PASSWORD, value: hunter2}]
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: review}
spec: {gateway: {name: coding}, command: [review]}
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: librarian}
spec: {gateway: {name: research}, command: [read]}
---
apiVersion: ax.io/v1alpha1
kind: Task
metadata: {name: nightly-digest}
spec: {gateway: {name: research}, command: [digest], suspend: true}
