apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
  namespace: demo
data:
  greeting: hello
---
apiVersion: v1
kind: Service
metadata:
  name: greeter
  namespace: demo
spec:
  selector: {app: greeter}
  ports:
  - {name: http, port: 80, targetPort: 8080}
