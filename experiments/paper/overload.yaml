# The paper's experiment III. Its load rises to 20 Mpps, which this chain carries on two cores, so
# here it goes on rising. DNS, about 3% of the packets, has priority.
version: 1
title: "Overload: NAT on 2 cores, 128-byte packets"
mode: simulated  # The trace's reader cannot offer these rates.
repeats: 10
setup:
  config:
    worker: {cores: 2, shards: 16}
    chains:
      - name: edge
        functions:
          - nat: {inside: [10.0.0.0/8, 128.0.0.0/2], addresses: [203.0.113.0/24]}
    classes:
      priority: {match: udp port 53, slo: {latency: 200us, percentile: 99}}
      regular: {slo: {latency: 2ms, percentile: 99}}
    control: {short: 10ms, long: 100ms, initial_cores: 2}
  traffic: {packets: 500000, flows: 10000, zipf: 0.7, size: 128}
  warm_up: 50ms
series:
  Flowshift:
    config: {control: {policy: slo}}
  RSS++:
    config: {worker: {shards: 128}, control: {policy: rss++, max_utilisation: 0.6}}
baseline: RSS++
sweeps:
  - name: load
    label: Offered load (Mpps)
    key: replay.load
    values: ["10Mpps:200ms", "20Mpps:200ms", "30Mpps:200ms", "40Mpps:200ms", "50Mpps:200ms", "60Mpps:200ms"]
    at: [10, 20, 30, 40, 50, 60]
plots:
  - {name: latency, metrics: [priority_p99_us, regular_p99_us]}
  - {name: loss, metrics: [priority_loss_percent, regular_loss_percent]}
small:
  repeats: 1
  setup:
    traffic: {packets: 50000, flows: 1000}
    warm_up: 0s
  sweeps:
    - {name: load, label: Offered load (Mpps), key: replay.load, values: ["70Mpps:8ms"], at: [70]}
