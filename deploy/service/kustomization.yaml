apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, graphs.yaml]
images:
  - name: cotenant
    newName: cotenant # built from the Dockerfile; name your registry here
    newTag: 0.1.0
