# The IDS is the function for which moving load between cores pays. RFC 2544's search for its
# throughput, as the flows' sizes grow more uneven.
version: 1
title: "Lossless rate: IDS on 8 cores"
repeats: 10
setup:
  config:
    worker: {cores: 8, shards: 128}
    chains:
      - name: edge
        functions:
          - ids: {rules: classes.rules}
    control: {short: 10ms, long: 30ms, initial_cores: 8, min_cores: 8}
  traffic: {packets: 300000, flows: 10000, zipf: 1.0, size: 1000, snap: 64}
  replay: {pad: true}
  warm_up: 100ms
  search: {trial: 60ms, precision: 4%}
series:
  RSS:
    config: {control: {policy: rss}}
  RSS++:
    config: {control: {policy: rss++}}
  Flowshift, balance:
    config: {control: {policy: balance}}
  Flowshift, slo:
    config: {control: {policy: slo}}
baseline: RSS
sweeps:
  - {name: zipf, label: Zipf exponent, key: traffic.zipf, values: [0.8, 1.0, 1.1]}
plots:
  - {name: rate, metrics: [lossless_mpps]}
small:
  repeats: 1
  setup:
    traffic: {packets: 10000, flows: 1000}
    warm_up: 10ms
    search: {trial: 10ms, precision: 40%}
  sweeps: []
