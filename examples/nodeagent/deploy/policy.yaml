# RBAC lets nodeagent patch the status of every Node, and with it the Node's labels and
# annotations. This narrows that to the conditions of the Node that its pod runs on.
# It needs Kubernetes 1.30, from which on a pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodekit-nodeagent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    # If you rename the service account or its namespace, change this too, or nothing is checked.
    - name: is-nodeagent
      expression: request.userInfo.username == 'system:serviceaccount:nodekit-nodeagent:nodeagent'
  variables:
    - name: ownNode
      expression: request.userInfo.?extra['authentication.kubernetes.io/node-name'][0].orValue('')
    # Fields are compared by name, so that one which a later Kubernetes adds is covered too.
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
  validations:
    - expression: variables.ownNode != ''
      reason: Forbidden
      message: the token names no node; use the token of a pod that runs on one
    - expression: variables.ownNode == '' || variables.ownNode == object.metadata.name
      reason: Forbidden
      messageExpression: "'this pod may change only its own Node, ' + variables.ownNode"
    - expression: >-
        ['metadata', 'status'].all(part, [variables.before, variables.after].all(node, node[part].all(field,
          field in ['managedFields', 'conditions'] || variables.before[part][?field] == variables.after[part][?field])))
      reason: Forbidden
      message: this pod may change only the Node's conditions
    - expression: >-
        ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure'].all(name,
          variables.before.status.?conditions.orValue([]).filter(c, c.type == name) ==
          variables.after.status.?conditions.orValue([]).filter(c, c.type == name))
      reason: Forbidden
      message: this pod may not change the kubelet's conditions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodekit-nodeagent
spec:
  policyName: nodekit-nodeagent
  validationActions: [Deny]
