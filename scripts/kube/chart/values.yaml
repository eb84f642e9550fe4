# docs/kubernetes.md explains these. Give each release a namespace of its own.

# What scripts/kube/build-image made. A name under sandboxd/ is never pulled.
image: sandboxd/daemon:latest

# The Secret whose entry keys.yaml has the lines that `sandboxd new-key` prints. Required.
keysSecret: ""
# The Secret of type kubernetes.io/tls for the listener. Without one, set config.listen.plaintext.
tlsSecret: ""
# More Secrets, whose entries appear in /etc/sandboxd, as for credentials.
otherSecrets: []

# The daemon's configuration. The chart adds the namespace, the agent's image, the listener and the keys.
config:
  kubernetes:
    # Set podPidsLimit on every kubelet, and then add pids_limit. Until then every sandbox is refused.
    accept_unverified: []

service:
  type: ClusterIP
  port: 7443

# The volume for records, events, snapshots and templates. It outlives the release.
state:
  size: 20Gi
  # Unset, it is the cluster's default.
  storageClassName: null

# Who else may open a link to a sandbox, as NetworkPolicy peers: a daemon that runs outside the cluster.
otherDaemons: []

# These are the daemon's own. The sandboxes' are in config.kubernetes.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []

# For the image above, and so for the sandboxes' pods too, which copy the agent from it.
imagePullSecrets: []
