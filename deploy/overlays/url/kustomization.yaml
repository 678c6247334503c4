# A channel file, a manifest or a .tar.gz at a URL.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
components:
- ../../components/no-git-sync
images:
- name: channeld
  newName: registry.example.com/channeld
  newTag: latest
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: channeld}
    spec:
      template:
        spec:
          containers:
          - name: channeld
            env:
            - {name: SOURCE, value: "https://example.com/platform/channel.yaml"}
