version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - forbidigo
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
          list-mode: lax
          allow:
          - channeld.io/channeld/internal/base/errlist
          - channeld.io/channeld/internal/base/parallel
          - channeld.io/channeld/internal/base/phrase
          - channeld.io/channeld/internal/render/variables/substitute
          - channeld.io/channeld/internal/base/suggest
          - channeld.io/channeld/internal/base/untyped
          deny:
          - {pkg: channeld.io/channeld/internal, desc: pkg imports only the helpers above from internal}
        decisions-make-no-request:
          files: ["**/internal/reconcile/plan/**", "**/internal/reconcile/brakes/**", "**/internal/reconcile/result/**", "**/internal/reconcile/rollback/**"]
          deny:
          - {pkg: context, desc: decisions are pure functions}
          - {pkg: k8s.io/client-go, desc: decisions are pure functions}
          - {pkg: net/http, desc: decisions are pure functions}
        real-servers-only:
          deny:
          - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against internal/testing/testcluster}
          - {pkg: k8s.io/client-go/dynamic/fake, desc: test against internal/testing/testcluster}
    forbidigo:
      forbid:
      - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep)$', msg: decisions are told the time}
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [forbidigo], path-except: 'internal/(plan|brakes|result|rollback)/|internal/daemon/queue'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [channeld.io/channeld]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
