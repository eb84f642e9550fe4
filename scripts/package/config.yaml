# sandboxd's configuration. Every key is optional, and an unknown key is an error.
# Check it with "sandboxd check-config" and apply it with "systemctl reload
# sandboxd". A reload leaves live sandboxes alone.
#
# Every caller is in the group sandboxd. If you put a password here, make the file
# readable by the user sandboxd alone, not by that group.
#
# To use a block, remove the first "#" from each of its lines.

# Root and this group see and manage everyone's sandboxes.
#admin_group: sandboxd-admin

# A caller at a quota gets quota_exceeded at once. The lines in force keep one user
# or tenant from taking all. Set "memory" to what this host can spare, and keep the
# shares below it: "sandboxctl doctor" says if they are not.
quotas:
#  sandboxes: 256
#  sandboxes_per_user: 64
#  sandboxes_per_tenant: 16
#  memory: 64GiB                          # the sum of the live sandboxes' limits
  memory_per_user: 32GiB
  memory_per_tenant: 16GiB
  snapshots: 40GiB                        # in the state directory, for all users
#  snapshots_per_user: 10GiB
  snapshots_per_tenant: 5GiB
  templates: 100GiB                       # in the state directory and in Docker, for all users
#  templates_per_user: 10GiB
  templates_per_tenant: 5GiB
  job_logs: 16GiB                         # for all users; whoever holds most loses first
#  pulled_images: 50GiB                   # past it, unused images that were pulled by a pattern are removed
#  disk_floor: 2GiB                       # free space to keep where Docker has its data
#  #disk: 500GiB                          # the sum of the live sandboxes' disks; no cap by default
#  #disk_per_user: 200GiB
#  #disk_per_tenant: 50GiB
#  buffers_per_user: 2GiB                 # the daemon's own memory, for requests, replies and output
#  buffers_per_tenant: 1GiB
#  #buffers: 6GiB                         # for all; by default a quarter of the host's memory

# How long events and the records of ended sandboxes and jobs are kept.
#retention: 168h

# A Redis server to keep snapshots in, besides the state directory.
#snapshots:
#  redis: "redis://127.0.0.1:6379/0"
#  redis_prefix: sandboxd
#  redis_ttl: 24h

# Accounts for pulls from private registries. The file holds the password alone.
#registries:
#  #registry.example.com: {username: ci, password_file: /etc/sandboxd/registry.token}

# A listener for callers on other hosts, and for previews. Adding it takes a restart.
#listen:
#  address: 127.0.0.1:7443                # any other needs one of the next two lines
#  #tls: {cert_file: /etc/sandboxd/tls.crt, key_file: /etc/sandboxd/tls.key}
#  #plaintext: true                       # behind a proxy that has TLS
#  #proxy_port: 443                       # that proxy's, for the URLs of previews
#  domain: sandboxes.example.com          # previews are served under it

# Those callers. "sandboxd new-key NAME" prints a key and its lines.
#keys:
#  #web: {sha256: HASH, admin: false}
# Or a file that has nothing but such a section.
##keys_file: /etc/sandboxd/keys.yaml

# E2B's protocol on that listener, with a profile for each of its template ids.
#e2b:
#  templates: {base: default}

# Pods in place of containers. The chart's image has a daemon that can do this, and the package's cannot.
##kubernetes:
##  namespace: sandboxes
##  kubeconfig: /etc/sandboxd/kubeconfig   # for a daemon outside the cluster
##  agent_image: sandboxd/daemon
##  node_selector: {}
##  tolerations: [{key: sandboxes, operator: Equal, value: only, effect: NoSchedule}]
##  image_pull_secrets: []
##  accept_unverified: []                  # such as pids_limit
##  private_ranges: []                     # the cluster's own, if they look public

# A proxy for the sandboxes' connections, if this host has no other way out.
#upstream_proxy:
#  url: http://proxy.example.com:3128
#  direct: ["10.0.0.0/8"]                 # reached without it
#  by_name: false                         # true lets it resolve names, and so choose addresses

# A profile gives defaults and the most that a request may ask for. What it leaves
# out comes from the built-in values, not from another profile. Build the images
# with "sandboxd-build-image base data".
#profiles:
#  # The built-in values. They permit no network.
#  default:
#    image: sandboxd/base
#    images: [sandboxd/data]              # others that a request may name, or patterns such as "acme/*"
#    limits: {memory: 1GiB, cpus: 1, pids: 256}
#    max_limits: {memory: 8GiB, cpus: 4, pids: 2048}
#    ttl: 1h
#    max_ttl: 24h
#    pool: 4                              # sandboxes kept warm
#    reuse: never                         # "owner" lets a container serve the same user, tenant and policy again
#
#  # An example of a machine to work in. A request must still ask for root and for debug.
#  dev:
#    limits: {disk: 10GiB}                # the root is writable
#    max_limits: {disk: 50GiB}
#    disk_quota: policed                  # "hard" needs Docker's data on XFS with pquota, or on btrfs with simple quotas
#    allow_root: true
#    user: sandbox                        # or root, for requests that name none
#    allow_debug: true                    # gdb, strace and the sanitizers
#    runtime: runsc                       # gVisor, so that a kernel exploit does not get out
#
#  # An example. Even here a sandbox has no network unless its request asks.
#  research:
#    image: sandboxd/data
#    users: [root]                        # only these users,
#    groups: [analysts]                   # and these groups, may use it
#    #keys: [web]                         # and these keys
#    jobs_only: false                     # true closes it to all but the kinds below
#    env: {TZ: UTC}
#    python: {warm: kernel, imports: [pandas]} # kept started in the pool; or "interpreter"
#    limits: {workspace: 768MiB, tmp: 128MiB} # by default a half and a quarter of the memory
#    tmpfs: {/sandbox: 64MiB}             # more writable places
#    network:
#      allow: ["api.example.com", "10.1.0.0/16"]
#      allow_open: false
#      hosts: {api.example.com: 10.1.0.7} # fixed answers, tried before DNS
#      rules:                             # which HTTP requests a host may be sent
#        - name: catalogue
#          host: api.example.com
#          access: read-only              # or read-write, or full
#          allow: [{methods: [POST], path: /v1/search}]
#          deny: [{path: /v1/admin/**}]
#          # A key that the sandbox never sees. For a systemd credential, write "systemd: NAME" as its source.
#          # credential: {header: Authorization, prefix: "Bearer ", file: /etc/sandboxd/api.key}
#      # ca_file: /etc/sandboxd/roots.pem # more roots for the hosts under rules
#    filesystem:
#      read_only: [/usr, /lib, /etc, /proc]
#      read_write: [/workspace, /sandbox, /tmp, /dev/null]
#      landlock: hard_requirement

# A kind of job is a program that callers may run, but not choose. There are none
# unless you define them. These are examples.
#kinds:
#  report:
#    profile: default
#    users: [root]                        # or groups, or keys; required with a project
#    command: [python3, -m, tools.report, "{input}"]
#    project: {path: /srv/project, writable: true, user: "1200:1200"} # at /project
#    network: none                        # or what the profile permits
#    options: {--node: name, --out: path, --format: [csv, pdf]}
#    positionals: [int]
#    undeclared: refuse                   # or hold them to the rule "path"
#    timeout: 6h
#    grace: 10s                           # between a cancel's TERM and its KILL
#    concurrency: 2
#    max_log: 16MiB
#  tools:
#    users: [root]
#    command: [python3, -m, "{module}"]
#    project: {path: /srv/project}
#    modules:                             # the caller picks one
#      prefix: tools.*
#      dir: /project/tools
#      rules:
#        tools.export: {options: {--tag: {pattern: "v[0-9]+"}}}
