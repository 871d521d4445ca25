# A second kube-scheduler, for pods with `schedulerName: cotenant`. It has Kubernetes' own roles for one.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cotenant-scheduler
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cotenant-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: cotenant-scheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cotenant-scheduler-volumes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: cotenant-scheduler, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cotenant-scheduler
  namespace: kube-system
spec:
  # There is no leader election, so two must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: cotenant-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cotenant-scheduler}
    spec:
      serviceAccountName: cotenant-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: registry.k8s.io/kube-scheduler:v1.34.3 # match the cluster's version
          command: [kube-scheduler, --config=/config/scheduler-config.yaml, --secure-port=0]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: cotenant-scheduler}
