# The smallest useful configuration: count each flow's packets and bytes, and change nothing.
#
#   flowshift replay configs/monitor.yaml capture.pcap --flows flows.jsonl
version: 1
chains:
  - name: tap
    functions:
      - monitor
