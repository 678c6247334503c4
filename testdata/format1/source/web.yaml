apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {greeting: "<héllo & goodbye>"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: once
  annotations: {channeld.io/apply: create-only}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {example: not-a-secret}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fixture}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: setup}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: setup, image: setup}
