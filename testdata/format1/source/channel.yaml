kind: Addons
metadata: {name: fixture}
spec:
  addons:
  - {name: My Web, manifest: web.yaml, selector: {tier: web}, prune: {auto: true}}
  - {name: paused, manifest: paused.yaml}
