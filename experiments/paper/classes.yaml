# The paper's experiment I. Short flows and a random 0.1% have priority, and the load steps every
# 10 s. The baselines have the settings that gave them their lowest tails (docs/figures.md).
version: 1
title: "Traffic classes: NAT and IDS on 8 cores"
repeats: 10
setup:
  config:
    worker: {cores: 8, shards: 16, max_flows: 16000000}
    chains:
      - name: edge
        functions:
          - nat:
              inside: [10.0.0.0/8, 128.0.0.0/2]
              addresses: [203.0.113.0/24]
              <<: &timeouts {tcp_timeout: 10s, udp_timeout: 10s}
          - ids: {rules: classes.rules, <<: *timeouts}
    classes:
      priority: {slo: {latency: 200us, percentile: 99}}
      regular: {slo: {latency: 2ms, percentile: 99}}
  traffic: {model: backbone, packets: 3000000, flows: 70000, mean_size: 1001, snap: 64}
  replay:
    load: 2.5Gbps:15s,10Gbps:10s,22Gbps:10s,6Gbps:10s,16Gbps:10s,2.5Gbps:10s
    pad: true
    fresh_flows: true
    priority_short: 10
    priority_share: 0.1%
  warm_up: 5s
series:
  Flowshift:
    config: {control: {policy: slo}}
  RSS++:
    config:
      worker: {shards: 128}
      control: {policy: rss++, short: 10ms, max_utilisation: 0.6}
  Dyssect:
    config:
      worker: {shards: 128}
      control: {policy: dyssect, long: 100ms, short: 20ms, max_utilisation: 0.7}
baseline: RSS++
plots:
  - {name: timeline, over_time: true, metrics: [throughput_gbps, cores, priority_p99.5_us]}
  - {name: totals, metrics: [priority_p99.5_us, cores, shard_moves, loss_percent]}
small:
  repeats: 1
  setup:
    traffic: {packets: 50000, flows: 2000}
    replay: {load: "1Gbps:300ms,8Gbps:200ms"}
    warm_up: 100ms
    end: 500ms
