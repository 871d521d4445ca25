# All that the extender may do is list and watch pods and nodes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cotenant-extender
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cotenant-extender
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cotenant-extender
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cotenant-extender
subjects:
  - kind: ServiceAccount
    name: cotenant-extender
    namespace: kube-system
