version: "2"

run:
  build-tags: [integration, vm, bench, heavy, kube]
  # Every clone shares one lock, and a second run should wait for it.
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - revive
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        # It has checked the error that it returns.
        - github.com/sandboxd/sandboxd/integration/rig.WantError
    revive:
      rules:
        - name: exported
        - name: package-comments
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
