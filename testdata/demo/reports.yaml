apiVersion: v1
kind: ServiceAccount
metadata:
  name: reports
  namespace: demo
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reports
  namespace: demo
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
