# An edge gateway: hide a private network behind 16 addresses, and serve DNS and SIP first.
#
#   flowshift trace generate inside.pcap
#   flowshift replay configs/nat.yaml inside.pcap --out translated.pcap
version: 1
chains:
  - name: edge
    functions:
      - nat:
          inside: [10.0.0.0/8]
          addresses: [203.0.113.0/28]
      - monitor
classes:
  priority:
    match: udp port 53 or udp port 5060
    slo: {latency: 200us, percentile: 99}
  regular:
    slo: {latency: 2ms, percentile: 99}
