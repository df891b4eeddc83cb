# See docs/metrics.md. Each rate's window is shorter than its `for`, so one burst fires nothing.
groups:
  - name: flowshift
    rules:
      # A controller that is down cannot report its workers as not led.
      - alert: FlowshiftControllerDown
        expr: up{job="flowshift"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Controller {{ $labels.instance }} does not answer."

      # A standby reports 0 while another controller reports 1.
      - alert: FlowshiftWorkerNotLed
        expr: max by (job, worker) (flowshift_worker_led) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads {{ $labels.worker }}."

      # Give each cluster's controllers a job of their own.
      - alert: FlowshiftClusterNotLed
        expr: max by (job) (flowshift_cluster_leading) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads the cluster, so nobody would replace a host that fails."

      - alert: FlowshiftHostNotLive
        expr: flowshift_cluster_host_state{state="live"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The host {{ $labels.worker }} is not live in its cluster. `flowshift hosts` says why."

      - alert: FlowshiftTooFewHosts
        expr: |
          flowshift_cluster_hosts_needed > sum without (worker, state) (
            flowshift_cluster_host_state{state="live"}
              * ignoring (state) (1 - flowshift_cluster_host_draining)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The cluster needs {{ $value }} hosts, and has fewer."

      - alert: FlowshiftPortDown
        expr: flowshift_port_state{state="up"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Port '{{ $labels.port }}' of {{ $labels.worker }} is down."

      - alert: FlowshiftNextHopDown
        expr: flowshift_next_hop_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The next hop {{ $labels.address }} of {{ $labels.worker }} does not answer ARP."

      - alert: FlowshiftNatPoolNearlyFull
        expr: flowshift_nat_ports_taken / flowshift_nat_ports > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The port pool of {{ $labels.chain }}/{{ $labels.function }} on {{ $labels.worker }} is nearly full."

      - alert: FlowshiftBackendUnhealthy
        expr: flowshift_backend_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backend {{ $labels.backend }} of {{ $labels.worker }} fails its health checks."

      # An SLO has a percentile, or else bounds the mean. A trickle of packets is not judged.
      - alert: FlowshiftSloMissed
        expr: |
          (
            (
              rate(flowshift_latency_seconds_count[2m])
                - sum without (bound) (rate(flowshift_slo_late_packets_total[2m]))
            ) / (rate(flowshift_latency_seconds_count[2m]) + rate(flowshift_lost_packets_total[2m]))
              < flowshift_slo_percentile_ratio
            or
            (
              rate(flowshift_latency_seconds_sum[2m]) / rate(flowshift_latency_seconds_count[2m])
                > flowshift_slo_latency_seconds
              or rate(flowshift_lost_packets_total[2m]) > 0 and flowshift_slo_latency_seconds
            ) unless flowshift_slo_percentile_ratio
          )
          and rate(flowshift_latency_seconds_count[2m]) + rate(flowshift_lost_packets_total[2m]) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} misses the {{ $labels.class }} SLO of chain '{{ $labels.chain }}'."

      - alert: FlowshiftOverloadDrops
        expr: sum by (job, worker) (rate(flowshift_dropped_packets_total{cause="overload"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} drops packets because it cannot keep up."

      - alert: FlowshiftLimitDrops
        expr: sum by (job, worker, reason) (rate(flowshift_dropped_packets_total{cause="limit"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} drops packets because a table or a pool is full ({{ $labels.reason }})."

      - alert: FlowshiftFlowTableNearlyFull
        expr: flowshift_flows / flowshift_flows_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The flow table of {{ $labels.worker }} is {{ $value | humanizePercentage }} full."

      # Hand-offs keep order, so even one packet is a fault, except with `rx.ordering: none`.
      - alert: FlowshiftReordering
        expr: |
          increase(flowshift_reordered_packets_total[10m]) > 0
          unless flowshift_scheduling_unordered == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} has reordered packets."

      # Two causes are counted once, as the worker starts, and last until it stops.
      - alert: FlowshiftNicFallback
        expr: |
          flowshift_nic_fallbacks_total{cause=~"unavailable|cannot_run"} > 0
          or rate(flowshift_nic_fallbacks_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The SmartNIC of {{ $labels.worker }} cannot do all its work, so the cores do it instead ({{ $labels.cause }})."

      - alert: FlowshiftControllerLate
        expr: |
          rate(flowshift_controller_late_answers_total[2m])
            / rate(flowshift_controller_ticks_total[2m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The controller answers {{ $value | humanizePercentage }} of the ticks of {{ $labels.worker }} late."

      - alert: FlowshiftReloadFailed
        expr: increase(flowshift_controller_failed_reloads_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Reloading the configuration of {{ $labels.worker }} failed. The controller's log says why."
