# The designs that Demieagle compares, and Hermes. controller/scheduling adds the workloads and
# the loads, which depend on what a packet costs, and judges the results.
version: 1
title: Scheduling designs on 8 cores
mode: simulated
repeats: 1
setup:
  config:
    worker: {cores: 8}
    chains: [{name: work, functions: []}]
    control: {policy: rss}  # Nothing moves, so that only the design matters.
  traffic: {packets: 20000, flows: 20000, zipf: 0}
series:
  dFCFS:
  cFCFS: {config: {scheduler: {discipline: cfcfs}}}
  Stealing: {config: {scheduler: {discipline: stealing}}}
  1+7 dFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 1, discipline: dfcfs}}}
  1+7 cFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 1, discipline: cfcfs}}}
  1+7 stealing: {config: {scheduler: {mode: dispatcher, dispatchers: 1, discipline: stealing}}}
  2+6 dFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 2, discipline: dfcfs}}}
  2+6 cFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 2, discipline: cfcfs}}}
  2+6 stealing: {config: {scheduler: {mode: dispatcher, dispatchers: 2, discipline: stealing}}}
  4+4 dFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 4, discipline: dfcfs}}}
  4+4 cFCFS: {config: {scheduler: {mode: dispatcher, dispatchers: 4, discipline: cfcfs}}}
  4+4 stealing: {config: {scheduler: {mode: dispatcher, dispatchers: 4, discipline: stealing}}}
  Hermes: {config: {scheduler: {mode: hermes}}}
baseline: dFCFS
plots:
  - {name: tail, metrics: [regular_p99.9_us, throughput_mpps]}
small:
  setup:
    traffic: {packets: 2000, flows: 2000}
