# Registered graphs. All replicas share them, so the storage class has to offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cotenant-graphs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 2Gi}
