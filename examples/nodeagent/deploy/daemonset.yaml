# One nodeagent on each Linux node. Build the image with examples/Dockerfile.
# "kubectl apply -k" on this folder adds policy.yaml, which holds each agent to its own Node.
apiVersion: v1
kind: Namespace
metadata:
  name: nodekit-nodeagent
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host's network and folders
---
# Outside kube-system, GKE admits a pod of this priority only if a quota covers it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: node-critical
  namespace: nodekit-nodeagent
spec:
  hard: {pods: 1G} # no limit in effect: the DaemonSet needs a pod for every node
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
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
        runAsUser: 0 # the CNI configuration and the store may be readable by root alone
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodeagent
          image: nodekit-nodeagent
          imagePullPolicy: IfNotPresent
          args:
            - -node=$(NODE_NAME)
            - -host-root=/host
            - -listen=[$(POD_IP)]:9745
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 9745}
          # Patient, since an overloaded node is when the agent is needed.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cni-config, mountPath: /host/etc/cni/net.d, readOnly: true}
            - {name: stores, mountPath: /host/var/lib/cni/networks, readOnly: true}
            - {name: kind-stores, mountPath: /host/run/cni-ipam-state, readOnly: true}
            - {name: flannel, mountPath: /host/run/flannel, readOnly: true}
      # Not all of / or /run, which hold the kubelet's credentials and the runtime's socket.
      # If your CNI configuration names another dataDir, mount that under /host too.
      volumes:
        - name: cni-config
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
        - name: stores # host-local's default dataDir
          hostPath: {path: /var/lib/cni/networks, type: DirectoryOrCreate}
        - name: kind-stores # kindnet's dataDir
          hostPath: {path: /run/cni-ipam-state, type: DirectoryOrCreate}
        - name: flannel # has the node's subnet
          hostPath: {path: /run/flannel, type: DirectoryOrCreate}
