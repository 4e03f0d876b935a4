# The agent with the kernel's log, which shows kills at once, and those of child processes
# too. It reads through syslog(2), for which CAP_SYSLOG is enough; /dev/kmsg would need a
# privileged container.
#
# This folder is beside its base because kustomize refuses an overlay inside one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../deploy
patches:
  - target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: -kernel-log=poll
      - op: add
        path: /spec/template/spec/containers/0/securityContext/capabilities/add
        value: [SYSLOG]
