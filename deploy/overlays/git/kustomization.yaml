# A public git repository. Set the image, the repository and the folder in it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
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
            - {name: SOURCE, value: /git/current/addons}
          - name: git-sync
            env:
            - {name: GITSYNC_REPO, value: "https://example.com/your/addons.git"}
            - {name: GITSYNC_REF, value: main}
