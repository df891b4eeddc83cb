# docs/kubernetes.md explains these.

image:
  # Where you have pushed the image of `make image`.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Flowshift's configuration. It becomes the resource's spec.config.
config: {}

# The ports whose devices come from Multus. Each is {port, name, subnets, resource}.
networks: []

# Rule files, by name. The configuration names them without a folder.
files: {}
# A ConfigMap of your own, in place of `files`.
filesConfigMap: ""
# Any text. Change it to have the hosts read their rule files again.
revision: ""

clusterDomain: cluster.local

worker:
  replicas: 3
  # For ports that are the node's own interfaces.
  hostNetwork: false
  # Request a CPU for each of worker.cores, and one more.
  resources: {}
  securityContext:
    # The worker gives all this up once its ports are open. The group lets the probes reach its socket.
    runAsUser: 0
    runAsGroup: 65534
    capabilities:
      drop: [ALL]
      add: [NET_ADMIN, NET_RAW, SETGID, SETUID, SYS_ADMIN]
    readOnlyRootFilesystem: true
    seccompProfile: {type: RuntimeDefault}
    # The usual profile forbids the mount that makes /proc/sys/net writable.
    appArmorProfile: {type: Unconfined}
  # Default: no two workers on one node.
  affinity: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # More containers, such as a routing daemon. They share the pod's process namespace.
  sidecars: []
  volumes: []
  volumeMounts: []

controller:
  replicas: 2
  # A leader that has died is replaced after about this long.
  leaseSeconds: 10
  # Serve the metrics without TLS.
  insecureMetrics: false
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

autoscaling:
  # It needs an adapter that serves flowshift_cluster_hosts_needed as an external metric.
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # The labels that pick this release's series. Default: {service: RELEASE-controller}.
  metricLabels: {}
