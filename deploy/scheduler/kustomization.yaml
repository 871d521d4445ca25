apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources: [rbac.yaml, extender.yaml, scheduler.yaml]
configMapGenerator:
  - name: cotenant-scheduler
    files: [scheduler-config.yaml]
