apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: channeld}
    spec:
      template:
        spec:
          containers:
          - {name: git-sync, $patch: delete}
          - name: channeld
            volumeMounts:
            - {mountPath: /git, $patch: delete}
          volumes:
          - {name: git, $patch: delete}
          - {name: tmp, $patch: delete}
