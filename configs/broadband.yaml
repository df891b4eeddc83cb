# A broadband gateway for 65,536 subscribers. It limits each one to the rates of its plan and its
# group, and carries IPv4 between two VLAN tags on the access port and a GRE tunnel on the other.
#
#   flowshift check configs/broadband.yaml
#   flowshift replay configs/broadband.yaml access.pcap --rate 1x --out out.pcap
version: 1
ports:
  - {name: access, type: af_packet, device: veth0}
  - {name: core, type: af_packet, device: veth1}
chains:
  - name: broadband
    ports: [access, core]
    shard_key: subscriber
    functions:
      - qos:
          subscribers: subscribers.csv
          rate: 9.5Gbps
          groups:
            north: {up: 2.5Gbps, down: 5Gbps}
            south: {up: 2.5Gbps, down: 5Gbps}
            village: 1Gbps
          classes:
            - {name: voice, dscp: [46]}
            - {name: video, dscp: [34, 36, 38]}
          plans:
            basic: 1Mbps
            home:
              rate: {up: 20Mbps, down: 100Mbps}
              limits: {voice: 1Mbps}
            business:
              rate: 1Gbps
              limits: {voice: 50Mbps}
      - bras:
          address: 192.0.2.1
          peer: 192.0.2.2
          mac: 02:00:00:00:00:01
          next_hop: 02:00:00:00:00:02
          gateways: [100.64.0.1]
classes:
  regular:
    slo: {latency: 2ms, percentile: 99}
