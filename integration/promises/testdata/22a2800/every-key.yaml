# Every key of this release, and each word that a key takes. @DIR@ holds the files key and roots.pem.
admin_group: 4000
retention: 7d
quotas:
  sandboxes: 100
  sandboxes_per_user: 50
  sandboxes_per_tenant: 10
  memory: 64GiB
  memory_per_user: 32g
  memory_per_tenant: 16 GB
  snapshots_per_user: 1Gi
snapshots:
  redis: redis://cache.test:6379/1
  redis_prefix: boxes
  redis_ttl: 1h30m
upstream_proxy:
  url: http://name:password@proxy.test:3128
  direct: ["10.0.0.0/8", "*.corp.test"]
  by_name: true
profiles:
  default:
    python: {warm: interpreter}
    filesystem: {read_only: [/], landlock: hard_requirement}
  research:
    image: sandboxd/data
    images: [sandboxd/base]
    users: [root, 1200]
    groups: [4001]
    jobs_only: true
    limits: {memory: 512MiB, cpus: 0.5, pids: 128}
    max_limits: {memory: 2GiB, cpus: 2, pids: 512}
    ttl: 30m
    max_ttl: 12h
    pool: 2
    python: {warm: kernel, imports: [pandas, matplotlib.pyplot]}
    env: {MODE: research}
    tmpfs: {/scratch: 64MiB}
    filesystem:
      read_only: [/usr, /etc]
      read_write: [/workspace, /tmp, /project]
      landlock: best_effort
    network:
      allow: [api.test, "*.files.test:8443", wiki.test, git.test, 192.0.2.7, "10.1.0.0/16:5432"]
      allow_open: true
      hosts: {api.test: 10.1.0.9}
      ca_file: "@DIR@/roots.pem"
      rules:
        - host: api.test
          name: api
          allow: [{methods: [GET, POST], path: "/v1/**"}]
          deny: [{methods: [POST], path: "/v1/admin/**"}]
          credential: {header: Authorization, prefix: "Bearer ", file: "@DIR@/key"}
        - {host: "*.files.test:8443", access: read-only}
        - {host: wiki.test, access: read-write, credential: {header: X-Key, systemd: key}}
        - {host: git.test, access: full}
kinds:
  report:
    profile: research
    users: [1200]
    groups: [4001]
    command: [python3, -m, "{module}", "{input}"]
    project: {path: "@DIR@/project", writable: true, user: "1200:1200"}
    network: allowlist
    options:
      --node: name
      --nodes: names
      --root: root
      --out: path
      --count: int
      -v: flag
      --format: [csv, pdf]
      --tag: {pattern: "v[0-9]+"}
    positionals: [name]
    undeclared: refuse
    modules:
      prefix: tools.*
      dir: /project/tools
      rules:
        tools.export: {options: {--subjects: names}, positionals: [int], undeclared: path}
    timeout: 6h
    grace: 30s
    concurrency: 2
    max_log: 1MiB
  fetch: {profile: research, command: ["true"], network: open}
  offline: {profile: research, command: ["true"], network: none}
