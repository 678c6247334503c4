# A private git repository. It needs the Secret channeld-git, with the keys ssh
# and known_hosts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../git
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
          - name: git-sync
            env:
            - {name: GITSYNC_REPO, value: "git@example.com:your/addons.git"}
            volumeMounts:
            - {name: ssh, mountPath: /etc/git-secret, readOnly: true}
          volumes:
          - name: ssh
            secret: {secretName: channeld-git, defaultMode: 288} # 0440
