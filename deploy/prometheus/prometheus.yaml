# Scrapes `flowshift controller edge.yaml --metrics 127.0.0.1:9470`. See docs/metrics.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: flowshift
    static_configs:
      # List standby controllers here too.
      - targets: ["127.0.0.1:9470"]
