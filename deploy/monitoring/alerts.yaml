apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: channeld
spec:
  groups:
  - name: channeld
    rules:
    - alert: ChanneldHasNoWriter
      expr: max by (job) (channeld_leader) == 0 or absent(channeld_leader)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica of channeld holds the Lease, so nothing is applied or repaired.
    - alert: ChanneldFailing
      expr: max by (job) (channeld_failures) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: channeld cannot read its source or apply part of it. See channeld status.
    - alert: ChanneldDeletesHeld
      expr: max by (job) (channeld_held_deletes) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: channeld holds {{ $value }} deletes. channeld status says how to release them.
    - alert: ChanneldAddonStuck
      expr: max by (job, addon) (channeld_addon_state{state=~"Progressing|Waiting"}) == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: Addon {{ $labels.addon }} has not become ready. See channeld status.
    - alert: ChanneldStale
      # An idle daemon still makes a full pass every hour.
      expr: time() - max by (job) (channeld_last_success_timestamp_seconds) > 2 * 3600
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: channeld has had no pass without errors for two hours.
