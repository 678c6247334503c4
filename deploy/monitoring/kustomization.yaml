# For the Prometheus Operator, and a Grafana that loads dashboards from ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: channeld
commonAnnotations:
  channeld.io/prune: keep
resources:
- podmonitor.yaml
- alerts.yaml
configMapGenerator:
- name: channeld-dashboard
  files: [dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
