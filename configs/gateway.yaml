# An office's gateway to its provider: a routed hop with a firewall, a NAT and an IDS.
# The two devices have no addresses of their own. See docs/routing.md.
#
#   sudo flowshift run configs/gateway.yaml
version: 1
ports:
  - {name: inside, type: af_packet, device: veth0, address: 10.0.0.1/24}
  - name: outside
    type: af_packet
    device: veth1
    address: 203.0.113.1/24
    gateway: 203.0.113.254
chains:
  - name: edge
    functions:
      - firewall:
          default: deny
          rules:
            - {name: telnet, deny: tcp dst port 23}
            - {name: outbound, allow: src net 10.0.0.0/8}
            - {name: intranet, allow: dst host 203.0.113.16 and tcp dst port 443}
      - ids: {rules: example.rules, vars: {HOME_NET: 10.0.0.0/8}, log: alerts.json}
      - nat:
          inside: [10.0.0.0/8]
          addresses: [203.0.113.16/28]
          mapping: endpoint_independent
          static:
            - {protocol: tcp, outside: "203.0.113.16:443", inside: "10.0.0.2:8443"}
          log: mappings.json
classes:
  priority:
    match: udp port 53 or udp port 5060
    slo: {latency: 1ms, percentile: 99}
  regular:
    slo: {latency: 10ms, percentile: 99}
