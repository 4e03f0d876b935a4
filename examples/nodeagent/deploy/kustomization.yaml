# The agent, without the kernel's log. ../deploy-kernel-log adds that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
  - policy.yaml
images:
  - name: nodekit-nodeagent
    newName: nodekit-nodeagent # where your nodes can pull it
