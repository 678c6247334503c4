# For a cluster that has no network plugin, kube-proxy or DNS yet, because the
# channel brings them. It runs on a control-plane node, in the node's network.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../git
patches:
# Pod Security allows the host's network at no other level.
- patch: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: channeld
      labels:
        pod-security.kubernetes.io/enforce: privileged
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: channeld}
    spec:
      strategy: {type: Recreate} # two Pods cannot share the node's port
      template:
        spec:
          hostNetwork: true
          dnsPolicy: Default
          nodeSelector:
            node-role.kubernetes.io/control-plane: ""
          tolerations:
          - {operator: Exists}
          containers:
          - name: channeld
            env:
            - name: KUBERNETES_SERVICE_HOST
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
- target: {kind: Deployment, name: channeld}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--listen=:9746"}
    - {op: replace, path: /spec/template/spec/containers/0/ports/0/containerPort, value: 9746}
