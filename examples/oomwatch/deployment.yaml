# Two replicas of oomwatch, of which the leader writes JSON lines to its log.
# Build the image from the top of the checkout:
#   docker build -f examples/Dockerfile --build-arg EXAMPLE=oomwatch -t nodekit-oomwatch .
apiVersion: v1
kind: Namespace
metadata:
  name: nodekit
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oomwatch
  namespace: nodekit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodekit-oomwatch
rules:
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodekit-oomwatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodekit-oomwatch}
subjects:
  - {kind: ServiceAccount, name: oomwatch, namespace: nodekit}
---
# Made here, because permission to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oomwatch
  namespace: nodekit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oomwatch
  namespace: nodekit
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oomwatch]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oomwatch
  namespace: nodekit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oomwatch}
subjects:
  - {kind: ServiceAccount, name: oomwatch, namespace: nodekit}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oomwatch
  namespace: nodekit
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: oomwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oomwatch}
    spec:
      serviceAccountName: oomwatch
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oomwatch}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oomwatch
          image: nodekit-oomwatch
          imagePullPolicy: IfNotPresent
          args: [-output=json, -lease=nodekit/oomwatch]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi} # room for 150,000 pods
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
