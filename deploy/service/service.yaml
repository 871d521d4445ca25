apiVersion: v1
kind: Service
metadata:
  name: cotenant
spec:
  selector: {app.kubernetes.io/name: cotenant}
  ports:
    - {name: http, port: 8000, targetPort: http}
