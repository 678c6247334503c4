# Manifests in the ConfigMap addons, one addon a key.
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
            - {name: SOURCE, value: /addons}
            # With a subPath, kubelet would never update the files.
            volumeMounts:
            - {name: addons, mountPath: /addons, readOnly: true}
          volumes:
          - name: addons
            configMap: {name: addons}
