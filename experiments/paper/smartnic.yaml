# The paper's hardware, software and hybrid modes. DNS, about 3% of the packets, has priority. The
# NIC's rate is an assumption, as is the simulator's 5 us for a packet that the NIC forwards.
version: 1
title: "SmartNIC modes: firewall and NAT on 2 cores"
mode: simulated  # A replay on real cores has no NIC.
repeats: 10
setup:
  config:
    worker: {cores: 2, shards: 16}
    chains:
      - name: edge
        functions:
          - firewall: {default: allow}
          - nat: {inside: [10.0.0.0/8, 128.0.0.0/2], addresses: [203.0.113.0/24]}
    classes:
      priority: {match: udp port 53, slo: {latency: 200us, percentile: 99}}
      regular: {slo: {latency: 2ms, percentile: 99}}
    control: {policy: slo, short: 10ms, long: 100ms, initial_cores: 2}
  traffic: {packets: 500000, flows: 2000, zipf: 0.7, size: 64, snap: 64}
  replay: {load: "15Gbps:600ms", pad: true}
  warm_up: 400ms
series:
  "Off":
  Software:
    config: {smartnic: {mode: software, <<: &nic {rate: 8Mpps, updates: 10000}}}
  Hardware:
    config: {smartnic: {mode: hardware, <<: *nic}}
  Hybrid:
    config: {smartnic: {mode: hybrid, <<: *nic}}
baseline: "Off"
sweeps:
  - {name: size, label: Frame size (bytes), key: traffic.size, values: [64, 128, 1500], log: true}
plots:
  - {name: modes, metrics: [throughput_gbps, cores, priority_p99_us, nic_percent]}
small:
  repeats: 1
  setup:
    traffic: {packets: 20000, flows: 100}
    replay: {load: "1Gbps:200ms"}
    warm_up: 150ms
  sweeps:
    - {name: size, label: Frame size (bytes), key: traffic.size, values: [128]}
