apiVersion: v1
kind: Namespace
metadata:
  name: channeld
  labels:
    pod-security.kubernetes.io/enforce: restricted
  # Every object here is marked to keep, so that a channel which manages channeld
  # itself cannot prune it.
  annotations:
    channeld.io/prune: keep
