version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - gocognit
  - gocritic
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        libraries-stand-alone:
          files: ["**/pkg/**", "!$test"]
          deny:
          - {pkg: channeld.io/channeld/internal, desc: pkg never imports internal}
        real-servers-only:
          deny:
          - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against internal/testcluster}
          - {pkg: k8s.io/client-go/dynamic/fake, desc: test against internal/testcluster}
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [channeld.io/channeld]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
