# All that examples/controller needs, in the one namespace that it works on.
apiVersion: v1
kind: Namespace
metadata:
  name: nodekit
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: controller
  namespace: nodekit
---
# Made here, because permission to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: controller
  namespace: nodekit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: controller
  namespace: nodekit
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: controller
  namespace: nodekit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: controller}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: nodekit}
