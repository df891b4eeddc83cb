# The paper's experiment II: 36 Gbps of 1,000-byte packets, drawn by Zipf's law from a million
# flows, on eight cores. The authors' chain is a NAT and a payload scanner, whose cost we do not
# know. Ours takes about 2.1 us, so that eight evenly loaded cores carry 30 Gbps, and the sweep of
# the load shows how much that choice matters.
version: 1
title: "Load balance: 1 million flows on 8 cores"
repeats: 10
setup:
  config:
    worker: {cores: 8, shards: 128, ring_size: 1024, batch: 32}
    chains:
      - name: edge
        functions:
          - nat: {inside: [10.0.0.0/8, 128.0.0.0/2], addresses: [203.0.113.0/24]}
          - synthetic: {cost: 2us}
    control: {short: 20ms, long: 200ms, initial_cores: 8, in_core_priority: false}
  traffic: {packets: 2000000, flows: 1000000, zipf: 1.1, pure_zipf: true, size: 1000, snap: 64}
  replay: {load: "36Gbps:1.1s"}
  warm_up: 700ms
  end: 1.1s
series:
  Flowshift:
    config: {worker: {shards: 16}, control: {policy: balance}}
  Dyssect:
    config: {worker: {shards: 16}, control: {policy: dyssect}}
  RSS++:
    config: {control: {policy: rss++, short: 10ms}}
  RSS:
    config: {control: {policy: rss}}
baseline: RSS++
sweeps:
  - {name: zipf, label: Zipf exponent, key: traffic.zipf, values: [0.7, 0.8, 0.9, 1.0, 1.1]}
  - {name: batch, label: Batch size, key: config.worker.batch, values: [1, 4, 16, 32], log: true}
  - name: load
    label: Offered load (Gbps)
    key: replay.load
    values: ["30Gbps:1.1s", "36Gbps:1.1s", "45Gbps:1.1s"]
    at: [30, 36, 45]
plots:
  - {name: throughput, metrics: [throughput_gbps, loss_percent, shard_moves]}
small:
  repeats: 1
  setup:
    traffic: {packets: 100000, flows: 10000}
    replay: {load: "36Gbps:100ms"}
    warm_up: 50ms
  sweeps:
    - {name: zipf, label: Zipf exponent, key: traffic.zipf, values: [1.1]}
