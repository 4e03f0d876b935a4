# One nodeagent on each Linux node. Build the image with examples/Dockerfile, and
# set NETWORK below.
apiVersion: v1
kind: Namespace
metadata:
  name: nodekit-nodeagent
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host's network and folder
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent
  namespace: nodekit-nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodekit-nodeagent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodekit-nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodekit-nodeagent}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodekit-nodeagent}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
  namespace: nodekit-nodeagent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodeagent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodeagent}
    spec:
      serviceAccountName: nodeagent
      hostNetwork: true # it must start on a node that has no address left
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0 # the store's files may be readable by root alone
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodeagent
          image: nodekit-nodeagent
          imagePullPolicy: IfNotPresent
          args:
            - -node=$(NODE_NAME)
            - -ipam-dir=/host/networks/$(NETWORK)
            - -listen=[$(POD_IP)]:9745
          env:
            - name: NETWORK # the "name" in your CNI configuration
              value: k8s-pod-network
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 9745}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 15
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: networks, mountPath: /host/networks, readOnly: true}
      volumes:
        # The parent, since a mount of the network's own folder would not follow its replacement.
        - name: networks
          hostPath: {path: /var/lib/cni/networks, type: DirectoryOrCreate}
