# `make demo`: at 20 us a packet, one core copes with 10 kpps, and 60 kpps needs a second.
# The SLOs are loose enough for a busy virtual machine.
# Its capture is from `flowshift trace generate demo.pcap.gz --packets 4000 --flows 1000`.
version: 1
worker:
  cores: 2
  shards: 32
chains:
  - name: edge
    functions:
      - nat:
          inside: [10.0.0.0/8]
          addresses: [203.0.113.0/28]
      - synthetic: {cost: 20us}  # Stands in for an expensive function, such as an IDS.
      - monitor
classes:
  priority:
    match: udp port 53
    slo: {latency: 50ms, percentile: 99}
  regular:
    slo: {latency: 200ms, percentile: 99}
control:
  policy: slo
  long: 1s
  short: 100ms
