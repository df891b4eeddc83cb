# A bump in the wire: count the flows that cross between two interfaces. See docs/ports.md.
#
#   sudo flowshift run configs/wire.yaml
version: 1
ports:
  - {name: inside, type: af_packet, device: veth0}
  - {name: outside, type: af_packet, device: veth1}
chains:
  - name: wire
    functions:
      - monitor
