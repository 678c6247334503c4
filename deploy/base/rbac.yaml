apiVersion: v1
kind: ServiceAccount
metadata:
  name: channeld
  annotations:
    channeld.io/prune: keep
---
# Addons bring their own RBAC, and only an account that has a right may grant it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: channeld
  annotations:
    channeld.io/prune: keep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- kind: ServiceAccount
  name: channeld
  namespace: channeld
