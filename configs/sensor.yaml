# A sensor for a mirror port or a capture. It writes alerts and flow records as JSON lines.
#
#   flowshift replay configs/sensor.yaml capture.pcap
version: 1
chains:
  - name: sensor
    functions:
      - monitor: {export: flows.json}
      - ids: {rules: example.rules, log: alerts.json}
