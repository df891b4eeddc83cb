# `flowshift kubernetes crd` writes this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flowshiftclusters.flowshift.internal
spec:
  group: flowshift.internal
  scope: Namespaced
  names:
    kind: FlowshiftCluster
    plural: flowshiftclusters
    singular: flowshiftcluster
    shortNames:
    - fsc
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Applied
      type: string
      jsonPath: .status.conditions[?(@.type=="Applied")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: SlosMet
      type: string
      jsonPath: .status.conditions[?(@.type=="SlosMet")].status
    - name: Hosts
      type: integer
      jsonPath: .status.hostsLive
    - name: Needed
      type: integer
      jsonPath: .status.hostsNeeded
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Flowshift workers that serve one configuration.
        properties:
          spec:
            description: What the hosts are to run.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required:
            - config
            properties:
              networks:
                description: The ports whose devices come from Multus. At most 16 items.
                maxItems: 16
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required:
                  - port
                  - name
                  properties:
                    port:
                      description: The name of one of the configuration's `ports`. Up to 64 characters,
                        without `/`.
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The NetworkAttachmentDefinition, as `NAME` or `NAMESPACE/NAME`.
                      x-kubernetes-preserve-unknown-fields: true
                    subnets:
                      description: 'The prefixes from which its IPAM gives addresses, since Multus does
                        not tell their lengths. At most 8 items. Default: the port''s addresses are in
                        `cluster.hosts`.'
                      maxItems: 8
                      type: array
                      items:
                        type: string
              revision:
                description: Any text. Change it to have the hosts read their rule files again.
                x-kubernetes-preserve-unknown-fields: true
              config:
                description: The configuration (docs/configuration.md).
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required:
                - chains
                properties:
                  version:
                    description: The version of this format. This release reads version 1.
                    minimum: 1
                    maximum: 1
                    x-kubernetes-int-or-string: true
                  worker:
                    description: The process that runs the chains on packets.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      host:
                        description: 'How the worker runs: as its own process (`standalone`), or inside
                          BESS (docs/bess.md). One of `standalone` or `bess`.'
                        x-kubernetes-preserve-unknown-fields: true
                      cores:
                        description: 'The most cores (packet threads) that the worker may use. From 1
                          up to 64. Default: 4, or the usable CPUs if fewer.'
                        minimum: 1
                        maximum: 64
                        x-kubernetes-int-or-string: true
                      shards:
                        description: The number of shards. A shard is a flow table, and load moves between
                          cores a shard at a time. A power of two from 1 up to 4096.
                        x-kubernetes-preserve-unknown-fields: true
                      max_flows:
                        description: The most flows (sessions, or conntrack entries) that the worker holds
                          at once, over all shards. From 1 up to 2^30.
                        minimum: 1
                        maximum: 1073741824
                        x-kubernetes-int-or-string: true
                      flow_timeout:
                        description: A flow ends after it has been idle for this long, unless a function
                          sets its own timeout. From `1ms` up to `336h`.
                        type: string
                      ring_size:
                        description: The most packets that may wait between two cores, or in a core's
                          queue of regular packets. From 8 up to 2^20.
                        minimum: 8
                        maximum: 1048576
                        x-kubernetes-int-or-string: true
                      hold_size:
                        description: The most packets that a core may hold back while it waits for hand-offs
                          to finish. From 8 up to 2^22.
                        minimum: 8
                        maximum: 4194304
                        x-kubernetes-int-or-string: true
                      batch:
                        description: The most packets that a core takes from a queue or a ring at once.
                          A core never waits to fill a batch. From 1 up to 64.
                        minimum: 1
                        maximum: 64
                        x-kubernetes-int-or-string: true
                      rings:
                        description: What happens when the worker holds too many packets. `drop` drops
                          the excess. `backpressure` leaves new packets in their port, so that none is
                          lost inside the worker. Priority packets then wait there too, and the RETA is
                          not used. One of `drop` or `backpressure`.
                        x-kubernetes-preserve-unknown-fields: true
                      reframer:
                        description: 'Batches each flow''s packets. `{}` turns it on with its defaults.


                          The reframer delays regular packets briefly, so that each flow''s packets go
                          through the chain together after one lookup (Ghasemirahni et al., NSDI 2022).
                          That slows a cheap chain (docs/figures.md#the-engine), so measure yours with
                          `flowshift profile`. Priority flows skip it, its timeout counts against the
                          regular SLO, and it empties before a hand-off. It saves lookups only for IPv4
                          TCP and UDP, and it does not merge segments as GRO does.'
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          timeout:
                            description: The longest that a packet waits. From `1us` up to `10ms`.
                            type: string
                          burst:
                            description: A flow's packets are released as soon as this many are waiting.
                              From 2 up to 64.
                            minimum: 2
                            maximum: 64
                            x-kubernetes-int-or-string: true
                          capacity:
                            description: The most packets that wait on one core. Beyond that, the oldest
                              are released early. At most half of `ring_size` is used, and less under
                              back-pressure. From 64 up to 65536.
                            minimum: 64
                            maximum: 65536
                            x-kubernetes-int-or-string: true
                      cache_monitoring:
                        description: Put a stand-alone worker in a resctrl monitoring group, and export
                          how much of the last-level cache it fills (docs/metrics.md#cache-occupancy).
                          `replay` ignores it.
                        x-kubernetes-preserve-unknown-fields: true
                      arena:
                        description: 'Keeps packet buffers in one block of memory. `{}` turns it on with
                          its defaults.


                          The arena is one block of memory, on huge pages, for the packet buffers of a
                          replay and of kernel and pipe ports. It hands out the lowest free address first,
                          which keeps the buffers in use close together (docs/ports.md#the-arena).'
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          size:
                            description: 'The arena''s size, for all cores together. All of it is allocated
                              at the start. A multiple of `2MiB`, from `16MiB` up to `64GiB`. Default:
                              `128MiB`.'
                            type: string
                          pages:
                            description: The kind of memory page. If one kind is not available, the worker
                              warns and tries the next in this list. Only `hugetlb` uses reserved hugepages.
                              One of `hugetlb`, `transparent` or `small`.
                            x-kubernetes-preserve-unknown-fields: true
                          slice_aware:
                            description: Places the start of each frame in the slice of the last-level
                              cache that is nearest to the receiving core. `auto` chooses the profile
                              of the slices for this CPU, or you can name one. One of `off`, `auto` or
                              `haswell-8`.
                            x-kubernetes-preserve-unknown-fields: true
                      namespace:
                        description: 'The name of the network namespace in which Linux acts as the routed
                          hop''s control plane. Run routing daemons such as BIRD there (docs/routing.md#the-control-plane).
                          Setting it makes the worker a routed hop. Default: a namespace without a name.'
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      state:
                        description: A file in which the worker keeps its flows, so that connections survive
                          a restart or a crash of `worker` or `run` (docs/operating.md#restarts).
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      peer:
                        description: The other worker of a high-availability (HA) pair. This worker keeps
                          copies of its connections, so that it can take them over (docs/high-availability.md).
                          Only `flowshift worker` uses it.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        required:
                        - address
                        properties:
                          address:
                            description: The other worker's `worker.address`, as this machine reaches
                              it. `HOST:PORT` or `unix:PATH`.
                            type: string
                          tls:
                            description: The folder with the certificate that this worker uses to call
                              its peer. It has the same files as `worker.tls`, and the certificate has
                              the role `peer`.
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                      directories:
                        description: Folders in which `flowshift apply` may name new rule and log files.
                          Outside them, a running worker opens only the files that it started with. At
                          most 64 items.
                        maxItems: 64
                        type: array
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                  ports:
                    description: The network interfaces on which the worker receives and sends packets
                      (docs/ports.md). `run` needs at least one, and `replay` ignores them. At most 16
                      items.
                    maxItems: 16
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      - type
                      - device
                      properties:
                        name:
                          description: The port's name, which must be unique. Up to 64 characters, without
                            `/`.
                          x-kubernetes-preserve-unknown-fields: true
                        type:
                          description: The driver that the port uses. One of `af_packet`, `af_xdp`, `pci`,
                            `memif`, `tap`, `vdev` or `pipe`.
                          x-kubernetes-preserve-unknown-fields: true
                        device:
                          description: 'What to open, which depends on `type`: a network interface, a
                            memif socket, a PCI address, a DPDK virtual device with its arguments, or
                            a pipe''s shared-memory file.'
                          x-kubernetes-preserve-unknown-fields: true
                        queue_size:
                          description: The number of packets that each receive queue holds. A power of
                            two from 64 up to 32768.
                          x-kubernetes-preserve-unknown-fields: true
                        mtu:
                          description: 'The longest payload of a frame, such as 9000 for jumbo frames
                            (docs/ports.md#mtu). From 68 up to 16000. Default: an interface''s own, or
                            else 1500.'
                          minimum: 68
                          maximum: 16000
                          nullable: true
                          x-kubernetes-int-or-string: true
                        wire_order:
                          description: With `true`, a flow moves to another core only after its earlier
                            packets have left this port, so they stay in order on the wire. With `false`,
                            they are processed in order but may leave out of order.
                          x-kubernetes-preserve-unknown-fields: true
                        side:
                          description: 'Whether the port faces your own network or the outside, for `firewall`
                            and `nat` (docs/ports.md#inside-and-outside). One of `inside` or `outside`.
                            Default: the port''s name if that is `inside` or `outside`, or else decided
                            by the order of the ports or by their routes.'
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        address:
                          description: The port's address and prefix length, such as `10.0.0.1/24`, or
                            a list of IPv4 and IPv6 ones. It makes the worker a routed hop (docs/routing.md).
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        gateway:
                          description: The default gateway, which must be on the port's link. A list may
                            have one for IPv4 and one for IPv6, or several to spread flows over (ECMP).
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        routes:
                          description: 'The port''s static routes. Each is `{to: PREFIX, via: ADDRESS}`.
                            At most 1024 items.'
                          maxItems: 1024
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required:
                            - to
                            properties:
                              to:
                                description: The destination prefix.
                                type: string
                              via:
                                description: The next hop, or a list of them to spread flows over (ECMP).
                                  Without one, the prefix is directly connected.
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
                        proxy_arp:
                          description: Prefixes for which the port answers ARP, such as a load balancer's
                            virtual IP address (VIP). A NAT's addresses need not be listed. At most 64
                            items.
                          maxItems: 64
                          type: array
                          items:
                            type: string
                        check_source:
                          description: Strict reverse-path filtering (uRPF). It drops a packet unless
                            the route to its source uses the port and VLAN on which it arrived.
                          x-kubernetes-preserve-unknown-fields: true
                        vlans:
                          description: The port's VLAN sub-interfaces. At most 4094 items.
                          maxItems: 4094
                          type: array
                          items:
                            description: '


                              A routed hop''s sub-interface (docs/routing.md#vlans). It has its port''s
                              side and MTU.'
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required:
                            - id
                            properties:
                              id:
                                description: The VLAN ID in the 802.1Q tag. From 1 up to 4094.
                                minimum: 1
                                maximum: 4094
                                x-kubernetes-int-or-string: true
                              address:
                                description: The VLAN's addresses, written like a port's.
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
                              gateway:
                                description: The next hop of the default route, on this VLAN.
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
                              routes:
                                description: The VLAN's static routes, written like a port's. At most
                                  1024 items.
                                maxItems: 1024
                                type: array
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - to
                                  properties:
                                    to:
                                      description: The destination prefix.
                                      type: string
                                    via:
                                      description: The next hop, or a list of them to spread flows over
                                        (ECMP). Without one, the prefix is directly connected.
                                      nullable: true
                                      x-kubernetes-preserve-unknown-fields: true
                              proxy_arp:
                                description: Prefixes for which the worker answers ARP on this VLAN. At
                                  most 64 items.
                                maxItems: 64
                                type: array
                                items:
                                  type: string
                  address_spaces:
                    description: By default, packets with the same addresses and TCP or UDP ports are
                      separate flows if they are on different VLANs, PPPoE sessions or wires. Each item
                      of this list names some of those that share their flows instead (docs/functions.md#address-spaces).
                      At most 4096 items.
                    maxItems: 4096
                    type: array
                    items:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        vlans:
                          description: The VLANs that share this address space. Each is a VLAN such as
                            `7`, a range such as `10-19`, two tags (QinQ) such as `100.7`, `untagged`
                            or `all`.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        ports:
                          description: The names of the ports that share this address space. On a routed
                            hop, the ports that no item names form one more address space.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        pppoe:
                          description: With `all`, every PPPoE session shares this address space. Only
                            `all`.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                  plugins:
                    description: Shared libraries that add functions of your own (docs/sdk.md). Like every
                      path, each is relative to the configuration file. At most 64 items.
                    maxItems: 64
                    type: array
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                  chains:
                    description: A list of chains. A flow takes the first chain that its first packet
                      matches, and its replies run through the same chain backwards. An IP packet that
                      matches none is dropped as `no_chain`, and a malformed one as `malformed`. Frames
                      that are not IP pass without a chain. At most 64 items.
                    minItems: 1
                    maxItems: 64
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      - functions
                      properties:
                        name:
                          description: The chain's name, which must be unique. Up to 64 characters, without
                            `/`.
                          x-kubernetes-preserve-unknown-fields: true
                        match:
                          description: 'A tcpdump-style filter that selects the chain''s flows by their
                            first packet. Default: everything.'
                          x-kubernetes-preserve-unknown-fields: true
                        functions:
                          description: 'The functions that packets pass through, in order. Each is `name`
                            or `name: {arguments}`. docs/functions.md lists the functions and their arguments.
                            At most 32 items.'
                          maxItems: 32
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        ports:
                          description: Two names from `ports`, such as `[inside, outside]`. The chain
                            takes only flows that begin on one of them, and forwards between the two (docs/ports.md#wires).
                            `replay` ignores it.
                          minItems: 2
                          maxItems: 2
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        shard_key:
                          description: What decides a flow's shard. `five_tuple` hashes its addresses,
                            protocol and TCP or UDP ports. `inside_address` puts all flows of one inside
                            host in one shard. `subscriber` treats all that a subscriber sends and receives
                            as one flow (docs/functions/subscribers.md). One of `five_tuple`, `inside_address`
                            or `subscriber`.
                          x-kubernetes-preserve-unknown-fields: true
                        inside:
                          description: 'The prefixes of the inside hosts, for `firewall` and for `inside_address`.
                            Default: those of the chain''s `nat`.'
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        classes:
                          description: 'The chain''s own SLOs, as in `{regular: {slo: {latency: 5ms}}}`.
                            Default: those at the top level.'
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            priority:
                              description: The chain's priority flows.
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                slo:
                                  description: 'The class''s latency objective.


                                    A bound on the latency of a class''s packets.'
                                  nullable: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - latency
                                  properties:
                                    latency:
                                      description: The highest latency that meets the SLO. From `1ns`
                                        up to `1h`.
                                      type: string
                                    percentile:
                                      description: The percentile of the latency that must stay within
                                        the bound. Without one, the bound is on the mean. From 1 and below
                                        100, written as `99.9` or `p99.9`.
                                      minimum: 1
                                      nullable: true
                                      x-kubernetes-preserve-unknown-fields: true
                            regular:
                              description: The chain's regular flows.
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                slo:
                                  description: 'The class''s latency objective.


                                    A bound on the latency of a class''s packets.'
                                  nullable: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - latency
                                  properties:
                                    latency:
                                      description: The highest latency that meets the SLO. From `1ns`
                                        up to `1h`.
                                      type: string
                                    percentile:
                                      description: The percentile of the latency that must stay within
                                        the bound. Without one, the bound is on the mean. From 1 and below
                                        100, written as `99.9` or `p99.9`.
                                      minimum: 1
                                      nullable: true
                                      x-kubernetes-preserve-unknown-fields: true
                        cores:
                          description: 'Limits on the cores that the chain gets with `scheduler.mode:
                            hermes`.'
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            guaranteed:
                              description: The cores that the chain can always get, even by taking them
                                from other chains. The `slo` policy raises this number with the load.
                                From 0 up to 64.
                              minimum: 0
                              maximum: 64
                              x-kubernetes-int-or-string: true
                            max:
                              description: 'The most cores that the chain can get. From 1 up to 64. Default:
                                all.'
                              minimum: 1
                              maximum: 64
                              nullable: true
                              x-kubernetes-int-or-string: true
                  classes:
                    description: The two traffic classes, and their SLOs. A flow's first packet decides
                      its class.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      priority:
                        description: Flows that are served first and never offloaded.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          match:
                            description: 'A tcpdump-style filter that selects the priority flows by their
                              first packet. Default: no flow.'
                            x-kubernetes-preserve-unknown-fields: true
                          slo:
                            description: 'The class''s latency objective.


                              A bound on the latency of a class''s packets.'
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required:
                            - latency
                            properties:
                              latency:
                                description: The highest latency that meets the SLO. From `1ns` up to
                                  `1h`.
                                type: string
                              percentile:
                                description: The percentile of the latency that must stay within the bound.
                                  Without one, the bound is on the mean. From 1 and below 100, written
                                  as `99.9` or `p99.9`.
                                minimum: 1
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
                      regular:
                        description: All other flows.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          slo:
                            description: 'The class''s latency objective.


                              A bound on the latency of a class''s packets.'
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required:
                            - latency
                            properties:
                              latency:
                                description: The highest latency that meets the SLO. From `1ns` up to
                                  `1h`.
                                type: string
                              percentile:
                                description: The percentile of the latency that must stay within the bound.
                                  Without one, the bound is on the mean. From 1 and below 100, written
                                  as `99.9` or `p99.9`.
                                minimum: 1
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
                  control:
                    description: How the controller spreads the load over cores.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      policy:
                        description: The algorithm that decides which core runs which flows (docs/control.md).
                          One of `slo`, `balance`, `rss`, `rss++`, `dyssect` or `churn`.
                        x-kubernetes-preserve-unknown-fields: true
                      long:
                        description: How often the controller chooses the number of cores. From `1ms`
                          up to `1h`.
                        type: string
                      short:
                        description: How often load is measured and rebalanced. It must not exceed `long`.
                          From `1ms` up to `1h`.
                        type: string
                      solver:
                        description: The optimisation solver that the policy uses (docs/control.md#the-solver).
                          One of `ortools` or `gurobi`.
                        x-kubernetes-preserve-unknown-fields: true
                      initial_cores:
                        description: 'The number of cores to start with, for `rss++` and for `slo` without
                          its reflex. At most `worker.cores`. From 1 up to 64. Default: all, or 1 in a
                          replay at `--rate max`.'
                        minimum: 1
                        maximum: 64
                        nullable: true
                        x-kubernetes-int-or-string: true
                      min_cores:
                        description: The number of cores that `slo` keeps awake however low the load is.
                          At most `worker.cores`. From 1 up to 64.
                        minimum: 1
                        maximum: 64
                        x-kubernetes-int-or-string: true
                      reflex:
                        description: Under `slo`, the worker wakes sleeping cores by itself when packets
                          begin to wait (docs/control.md#the-reflex). With `false`, only the controller's
                          plans add cores.
                        x-kubernetes-preserve-unknown-fields: true
                      max_utilisation:
                        description: 'The highest share of a core''s time that a plan may fill. Above
                          0 up to 1. Default: 0.99 with a regular SLO, else 0.85. Unless it is given,
                          the reflex fills cores to at most 0.9.'
                        maximum: 1
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      min_fan_in:
                        description: The fewest working cores that each offloading core must serve. From
                          1 up to 2.
                        minimum: 1
                        maximum: 2
                        x-kubernetes-int-or-string: true
                      in_core_priority:
                        description: With `true`, a core serves its priority packets first. With `false`,
                          it serves both classes in order of arrival.
                        x-kubernetes-preserve-unknown-fields: true
                  smartnic:
                    description: 'Lets a SmartNIC do part of the work (docs/smartnic.md). `{}` turns it
                      on with its defaults. Default: off.'
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        description: What the NIC does for the flows in its table. With `software` it
                          only looks them up, and the cores run their chains. With `hardware` it also
                          runs their chains, and with `hybrid` it does so only for priority flows. One
                          of `software`, `hardware` or `hybrid`.
                        x-kubernetes-preserve-unknown-fields: true
                      table:
                        description: The number of flows that the NIC's table holds. From 1 up to 65536.
                        minimum: 1
                        maximum: 65536
                        x-kubernetes-int-or-string: true
                      updates:
                        description: The most entries of the NIC's table that may be added, removed or
                          changed in a second. From 1 up to 10000.
                        minimum: 1
                        maximum: 10000
                        x-kubernetes-int-or-string: true
                      rate:
                        description: 'The highest packet rate at which the NIC can run chains. Default:
                          `10Mpps`.'
                        type: string
                      offload:
                        description: Runs the XDP program on the card, instead of in the card's driver.
                        x-kubernetes-preserve-unknown-fields: true
                  polling:
                    description: Whether threads busy-poll or sleep between polls (docs/scheduling.md).
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        description: With `busy`, threads poll their queues without a pause. With `metronome`,
                          they sleep between polls, which saves CPU time and adds latency. One of `busy`
                          or `metronome`.
                        x-kubernetes-preserve-unknown-fields: true
                      target_vacation:
                        description: 'The vacation, which is the mean time for which no thread polls a
                          core''s queues. `auto` takes the longest that the SLOs and the queue sizes allow
                          (docs/scheduling.md#metronome). From `1us` up to `10ms`. Default: `auto`.'
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      long_sleep:
                        description: 'How long a thread sleeps after it finds another thread serving its
                          core. It must be at least the vacation, and `auto` is 50 vacations. From `1us`
                          up to `1s`. Default: `auto`.'
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      threads_per_queue:
                        description: How many threads take turns to serve each of `worker.cores`. From
                          1 up to 4.
                        minimum: 1
                        maximum: 4
                        x-kubernetes-int-or-string: true
                      peak_rate:
                        description: 'The highest packet rate that one queue receives. An `auto` vacation
                          is short enough that the queue does not overflow at this rate. Default: `14.88Mpps`.'
                        type: string
                  rx:
                    description: Whether threads share receive queues (docs/scheduling.md).
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        description: With `per_core`, each core has its own receive queue. With `shared`,
                          a group of threads serves each queue. One of `per_core` or `shared`.
                        x-kubernetes-preserve-unknown-fields: true
                      threads:
                        description: 'The number of threads in a group, which must divide `worker.cores`.
                          From 1 up to 64. Default: all.'
                        minimum: 1
                        maximum: 64
                        nullable: true
                        x-kubernetes-int-or-string: true
                      ordering:
                        description: '`per_flow` keeps each flow''s packets in order. `none` may reorder
                          them, and suits only functions that keep no state for a flow. One of `per_flow`
                          or `none`.'
                        x-kubernetes-preserve-unknown-fields: true
                  scheduler:
                    description: Which threads run the chains (docs/scheduling.md).
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        description: With `inline`, every thread both receives packets and runs chains.
                          With `dispatcher`, some threads receive and the rest run chains. `hermes` is
                          like `dispatcher`, but lends the threads to each chain as it needs them. One
                          of `inline`, `dispatcher` or `hermes`.
                        x-kubernetes-preserve-unknown-fields: true
                      discipline:
                        description: How work waits for a thread. `dfcfs` gives each thread a queue, and
                          `cfcfs` has one queue for all. `stealing` gives each a queue, and lets idle
                          threads take work from the others. `hermes` does not use this key. One of `dfcfs`,
                          `cfcfs` or `stealing`.
                        x-kubernetes-preserve-unknown-fields: true
                      dispatchers:
                        description: How many of `worker.cores` receive packets, in the modes `dispatcher`
                          and `hermes`. From 1 up to 63.
                        minimum: 1
                        maximum: 63
                        x-kubernetes-int-or-string: true
                      variant:
                        description: How `hermes` learns that a chain is congested. One of `indirect`,
                          `semi_direct` or `priority`.
                        x-kubernetes-preserve-unknown-fields: true
                      interval:
                        description: With `hermes`, a chain gets another core when its work has waited
                          this long. From `1us` up to `10ms`.
                        type: string
                      tasks:
                        description: 'When threads share work, the shards are grouped into at most this
                          many tasks, and one thread runs a task at a time. Each task needs its own transmit
                          queue on a DPDK device. From 1 up to 64. Default: as many as are useful.'
                        minimum: 1
                        maximum: 64
                        nullable: true
                        x-kubernetes-int-or-string: true
                      placement:
                        description: CPU pinning, in any mode. `any` pins nothing. `cores` gives each
                          thread a physical CPU core, `siblings` puts threads on hyper-thread siblings,
                          and `nodes` puts them on each NUMA node in turn. One of `any`, `cores`, `siblings`
                          or `nodes`.
                        x-kubernetes-preserve-unknown-fields: true
                  cluster:
                    description: 'Scales out by spreading the shards over workers on several machines
                      (docs/cluster.md). Default: one worker has them all.'
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      hosts:
                        description: The cluster's workers, each on a machine of its own. The controller
                          uses the earlier ones first. At most 64 items.
                        maxItems: 64
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          properties:
                            name:
                              description: The host's name, which must be unique. `flowshift worker` runs
                                the host whose name is the machine's hostname, unless `--name` gives another.
                                Up to 64 characters, without `/`.
                              x-kubernetes-preserve-unknown-fields: true
                            ports:
                              description: The settings of the top-level `ports` that differ on this host.
                                At most 16 items.
                              maxItems: 16
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                properties:
                                  name:
                                    description: The name of one of the top-level `ports`. Up to 64 characters,
                                      without `/`.
                                    x-kubernetes-preserve-unknown-fields: true
                                  device:
                                    description: 'The port''s device on this host. Default: as in `ports`.'
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  address:
                                    description: The port's address on this host.
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  vlans:
                                    description: The addresses of the port's VLANs. At most 4094 items.
                                    maxItems: 4094
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - id
                                      - address
                                      properties:
                                        id:
                                          description: The `id` of one of the port's `vlans`. From 1 up
                                            to 4094.
                                          minimum: 1
                                          maximum: 4094
                                          x-kubernetes-int-or-string: true
                                        address:
                                          description: The VLAN's address on this host.
                                          nullable: true
                                          x-kubernetes-preserve-unknown-fields: true
                      min_hosts:
                        description: The fewest hosts that own shards, however low the load is. From 1
                          up to 64.
                        minimum: 1
                        maximum: 64
                        x-kubernetes-int-or-string: true
                      spare_hosts:
                        description: How many hosts may fail while the rest still keep the SLOs. From
                          0 up to 63.
                        minimum: 0
                        maximum: 63
                        x-kubernetes-int-or-string: true
                      scale_down_after:
                        description: How long the load must fit on fewer hosts before the controller moves
                          all shards off one. From `1s` up to `24h`.
                        type: string
          status:
            type: object
            description: The leading controller writes it.
            properties:
              observedGeneration:
                type: integer
                description: The latest generation that it has judged.
              leader:
                type: string
                description: The holder of the Lease.
              hostsLive:
                type: integer
                description: The hosts that have joined.
              hostsNeeded:
                type: integer
                description: The hosts that the load needs. Absent until that is known.
              conditions:
                type: array
                description: Accepted, Applied, Ready and SlosMet.
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: Its name.
                    status:
                      type: string
                      description: True, False or Unknown.
                    reason:
                      type: string
                      description: The cause, in one word.
                    message:
                      type: string
                      description: The cause, in plain text.
                    observedGeneration:
                      type: integer
                      description: The generation that it is about.
                    lastTransitionTime:
                      type: string
                      description: When its status last changed.
              hosts:
                type: array
                description: The workers' pods.
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      description: The pod's.
                    state:
                      type: string
                      description: absent, joining, live, draining or fenced.
                    shards:
                      type: integer
                      description: Those that it owns.
                    standbyShards:
                      type: integer
                      description: Those that it keeps a copy of.
                    problem:
                      type: string
                      description: Why it cannot join, be drained, or take the configuration.
              slos:
                type: array
                description: One for each class of each chain that has an SLO.
                items:
                  type: object
                  properties:
                    chain:
                      type: string
                      description: Its name.
                    class:
                      type: string
                      description: priority or regular.
                    objective:
                      type: string
                      description: The SLO, in words.
                    verdict:
                      type: string
                      description: Met, Missed, or Unknown without enough recent packets.
                    measured:
                      type: string
                      description: The SLO's statistic, on the worst host.
                    host:
                      type: string
                      description: That host.
                    lostPackets:
                      type: integer
                      description: Those that it lost meanwhile, for lack of room.
              accepted:
                type: object
                description: The latest spec that was accepted. Pods start on it.
                properties:
                  generation:
                    type: integer
                    description: Its generation.
                  spec:
                    type: object
                    description: A copy of it.
                    x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
