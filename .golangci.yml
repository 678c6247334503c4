version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - exhaustive
  - forbidigo
  - gocognit
  - gocritic
  - lll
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
        libraries-do-not-reconcile:
          files: ["**/pkg/**", "!$test"]
          list-mode: lax
          allow:
          - channeld.io/channeld/internal/base
          - channeld.io/channeld/internal/render
          - channeld.io/channeld/internal/source/filetree
          deny:
          - {pkg: channeld.io/channeld/internal, desc: "pkg builds on base, render and filetree alone"}
        decisions-make-no-request:
          files:
          - "**/internal/reconcile/{plan,brakes,result}/*.go"
          - "**/internal/reconcile/queue/queue.go"
          - "**/internal/reconcile/release/{machine,decide}.go"
          - "**/internal/reconcile/rollback/{machine,verdict,settings,choice,retreat,changes}.go"
          deny:
          - {pkg: context, desc: decisions are pure functions}
          - {pkg: k8s.io/client-go, desc: decisions are pure functions}
          - {pkg: net/http, desc: decisions are pure functions}
        real-servers-only:
          deny:
          - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against internal/testing/testcluster}
          - {pkg: k8s.io/client-go/dynamic/fake, desc: test against internal/testing/testcluster}
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
      - {pattern: '^(applier\.Apply|events\.Send|kops\.FollowUp|finalizers\.Strip)$', msg: write through write.Writer}
      - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep)$', msg: decisions are told the time}
    gocognit:
      min-complexity: 25
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
    - linters: [forbidigo]
      text: decisions are told the time
      path-except: 'reconcile/(plan/|brakes/|result/|queue/queue|release/(machine|decide)|rollback/(machine|verdict|settings|choice|retreat|changes))'
    - linters: [forbidigo]
      text: write through
      path: 'reconcile/write/|_test\.go'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [channeld.io/channeld]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
