# All that a condition manager needs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: healthcheck
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodekit-healthcheck
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodekit-healthcheck
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodekit-healthcheck
subjects:
  - kind: ServiceAccount
    name: healthcheck
    namespace: kube-system
