# Carrier-grade NAT. Its mappings are endpoint-independent, which games and calls need. Each
# subscriber has a quota of ports, and each mapping is logged, for abuse reports.
#
#   flowshift trace generate inside.pcap
#   flowshift replay configs/carrier.yaml inside.pcap
version: 1
worker:
  shards: 256
  max_flows: 16000000
chains:
  - name: subscribers
    functions:
      - policer: {rate: 100Mbps, reply_rate: 1Gbps}
      - nat:
          inside: [100.64.0.0/10, 10.0.0.0/8]
          addresses: [203.0.113.0/24]
          mapping: endpoint_independent
          filtering: endpoint_independent
          max_ports_per_host: 32000
          direct_inbound: drop
          log: mappings.json
classes:
  priority:
    match: udp port 53 or udp port 5060
    slo: {latency: 200us, percentile: 99}
  regular:
    slo: {latency: 2ms, percentile: 99}
