# For `promtool test rules`. In each case, the workers that are not expected must stay quiet.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="flowshift",instance="down"}', values: 1x4 0x5}
      - {series: 'up{job="flowshift",instance="restarted"}', values: 1x7 0 1}
      - {series: 'up{job="other",instance="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: FlowshiftControllerDown, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftControllerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: flowshift, instance: down}
            exp_annotations: {summary: Controller down does not answer.}

  - interval: 1m
    input_series:
      - {series: 'flowshift_worker_led{worker="lost",instance="a"}', values: 1x4 0x5}
      - {series: 'flowshift_worker_led{worker="lost",instance="b"}', values: 0x10}
      - {series: 'flowshift_worker_led{worker="taken_over",instance="a"}', values: 1x4 0x5}
      - {series: 'flowshift_worker_led{worker="taken_over",instance="b"}', values: 0x5 1x4}
    alert_rule_test:
      - {alertname: FlowshiftWorkerNotLed, eval_time: 5m, exp_alerts: []}
      - alertname: FlowshiftWorkerNotLed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, worker: lost}
            exp_annotations: {summary: No controller leads lost.}

  - name: Ports and next hops
    interval: 1m
    input_series:
      - {series: 'flowshift_port_state{worker="edge",port="wan",state="up"}', values: 1x4 0x5}
      - {series: 'flowshift_port_state{worker="edge",port="lan",state="up"}', values: 1x7 0 1}
      - {series: 'flowshift_port_state{worker="edge",port="lan",state="gone"}', values: 0x10}
      - {series: 'flowshift_next_hop_up{worker="edge",address="192.0.2.1"}', values: 1x4 0x5}
      - {series: 'flowshift_next_hop_up{worker="edge",address="192.0.2.2"}', values: 1x10}
    alert_rule_test:
      - {alertname: FlowshiftPortDown, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftPortDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, worker: edge, port: wan, state: up}
            exp_annotations: {summary: Port 'wan' of edge is down.}
      - {alertname: FlowshiftNextHopDown, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftNextHopDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, worker: edge, address: 192.0.2.1}
            exp_annotations: {summary: The next hop 192.0.2.1 of edge does not answer ARP.}

  - name: SLOs at a percentile
    interval: 1m
    input_series:
      - {series: 'flowshift_latency_seconds_count{worker="missed",chain="web",class="priority"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="missed",chain="web",class="priority"}', values: 0x10}
      - {series: 'flowshift_slo_late_packets_total{worker="missed",chain="web",class="priority",bound="0.001"}', values: 0+601x10}
      - {series: 'flowshift_slo_percentile_ratio{worker="missed",chain="web",class="priority"}', values: 0.99x10}
      # Its mean is beyond the bound, which this SLO allows.
      - {series: 'flowshift_latency_seconds_count{worker="met"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="met"}', values: 0x10}
      - {series: 'flowshift_latency_seconds_sum{worker="met"}', values: 0+120x10}
      - {series: 'flowshift_slo_late_packets_total{worker="met",bound="0.001"}', values: 0+599x10}
      - {series: 'flowshift_slo_latency_seconds{worker="met"}', values: 0.001x10}
      - {series: 'flowshift_slo_percentile_ratio{worker="met"}', values: 0.99x10}
      - {series: 'flowshift_latency_seconds_count{worker="trickle"}', values: 0+5x10}
      - {series: 'flowshift_lost_packets_total{worker="trickle"}', values: 0x10}
      - {series: 'flowshift_slo_late_packets_total{worker="trickle",bound="0.001"}', values: 0+5x10}
      - {series: 'flowshift_slo_percentile_ratio{worker="trickle"}', values: 0.99x10}
      - {series: 'flowshift_latency_seconds_count{worker="tightened"}', values: 9000000+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="tightened"}', values: 0x10}
      - {series: 'flowshift_slo_late_packets_total{worker="tightened",bound="0.002"}', values: 0x3 stale}
      - {series: 'flowshift_slo_late_packets_total{worker="tightened",bound="0.001"}', values: _x4 800000x6}
      - {series: 'flowshift_slo_percentile_ratio{worker="tightened"}', values: 0.99x10}
    alert_rule_test:
      - {alertname: FlowshiftSloMissed, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftSloMissed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, worker: missed, chain: web, class: priority}
            exp_annotations: {summary: missed misses the priority SLO of chain 'web'.}

  - name: SLOs on the mean
    interval: 1m
    input_series:
      - {series: 'flowshift_latency_seconds_count{worker="missed",chain="web",class="regular"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="missed",chain="web",class="regular"}', values: 0x10}
      - {series: 'flowshift_latency_seconds_sum{worker="missed",chain="web",class="regular"}', values: 0+61x10}
      - {series: 'flowshift_slo_latency_seconds{worker="missed",chain="web",class="regular"}', values: 0.001x10}
      - {series: 'flowshift_latency_seconds_count{worker="met"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="met"}', values: 0x10}
      - {series: 'flowshift_latency_seconds_sum{worker="met"}', values: 0+59x10}
      - {series: 'flowshift_slo_late_packets_total{worker="met",bound="0.001"}', values: 0+20000x10}
      - {series: 'flowshift_slo_latency_seconds{worker="met"}', values: 0.001x10}
      - {series: 'flowshift_latency_seconds_count{worker="no_slo"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="no_slo"}', values: 0x10}
      - {series: 'flowshift_latency_seconds_sum{worker="no_slo"}', values: 0+6000x10}
    alert_rule_test:
      - alertname: FlowshiftSloMissed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, worker: missed, chain: web, class: regular}
            exp_annotations: {summary: missed misses the regular SLO of chain 'web'.}

  - name: A packet that was lost counts as late
    interval: 1m
    input_series:
      - {series: 'flowshift_latency_seconds_count{worker="full",chain="web",class="regular"}', values: 0x10}
      - {series: 'flowshift_lost_packets_total{worker="full",chain="web",class="regular"}', values: 0+6000x10}
      - {series: 'flowshift_slo_late_packets_total{worker="full",chain="web",class="regular",bound="0.001"}', values: 0x10}
      - {series: 'flowshift_slo_percentile_ratio{worker="full",chain="web",class="regular"}', values: 0.99x10}
      - {series: 'flowshift_latency_seconds_count{worker="mean",chain="web",class="regular"}', values: 0+60000x10}
      - {series: 'flowshift_latency_seconds_sum{worker="mean",chain="web",class="regular"}', values: 0+1x10}
      - {series: 'flowshift_lost_packets_total{worker="mean",chain="web",class="regular"}', values: 0+60x10}
      - {series: 'flowshift_slo_latency_seconds{worker="mean",chain="web",class="regular"}', values: 0.001x10}
      - {series: 'flowshift_latency_seconds_count{worker="no_slo"}', values: 0+60000x10}
      - {series: 'flowshift_lost_packets_total{worker="no_slo"}', values: 0+6000x10}
    alert_rule_test:
      - alertname: FlowshiftSloMissed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, worker: full, chain: web, class: regular}
            exp_annotations: {summary: full misses the regular SLO of chain 'web'.}
          - exp_labels: {severity: critical, worker: mean, chain: web, class: regular}
            exp_annotations: {summary: mean misses the regular SLO of chain 'web'.}

  - interval: 1m
    input_series:
      - {series: 'flowshift_dropped_packets_total{worker="swamped",reason="ring_full",cause="overload"}', values: 0+10x10}
      - {series: 'flowshift_dropped_packets_total{worker="burst",reason="ring_full",cause="overload"}', values: 0x3 9000x6}
      - {series: 'flowshift_dropped_packets_total{worker="strict",reason="firewall_denied",cause="policy"}', values: 0+9000x10}
      - {series: 'flowshift_dropped_packets_total{worker="full",reason="flow_limit",cause="limit"}', values: 0+10x10}
    alert_rule_test:
      - {alertname: FlowshiftOverloadDrops, eval_time: 5m, exp_alerts: []}
      - {alertname: FlowshiftLimitDrops, eval_time: 5m, exp_alerts: []}
      - alertname: FlowshiftOverloadDrops
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, worker: swamped}
            exp_annotations: {summary: swamped drops packets because it cannot keep up.}
      - alertname: FlowshiftLimitDrops
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, worker: full, reason: flow_limit}
            exp_annotations: {summary: full drops packets because a table or a pool is full (flow_limit).}

  - interval: 1m
    input_series:
      - {series: 'flowshift_flows{worker="crowded"}', values: 950x10}
      - {series: 'flowshift_flows_limit{worker="crowded"}', values: 1000x10}
      - {series: 'flowshift_flows{worker="roomy"}', values: 900x10}
      - {series: 'flowshift_flows_limit{worker="roomy"}', values: 1000x10}
    alert_rule_test:
      - {alertname: FlowshiftFlowTableNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftFlowTableNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: crowded}
            exp_annotations: {summary: The flow table of crowded is 95% full.}

  - interval: 1m
    input_series:
      - {series: 'flowshift_nat_ports_taken{worker="a", chain="edge", function="nat"}', values: 900x10}
      - {series: 'flowshift_nat_ports{worker="a", chain="edge", function="nat"}', values: 1000x10}
      - {series: 'flowshift_nat_ports_taken{worker="b", chain="edge", function="nat"}', values: 700x10}
      - {series: 'flowshift_nat_ports{worker="b", chain="edge", function="nat"}', values: 1000x10}
      - {series: 'flowshift_backend_healthy{worker="a", backend="10.1.0.1:80"}', values: 0x10}
      - {series: 'flowshift_backend_healthy{worker="a", backend="10.1.0.2:80"}', values: 1x10}
    alert_rule_test:
      - {alertname: FlowshiftNatPoolNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftNatPoolNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: a, chain: edge, function: nat}
            exp_annotations: {summary: The port pool of edge/nat on a is nearly full.}
      - {alertname: FlowshiftBackendUnhealthy, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftBackendUnhealthy
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: a, backend: "10.1.0.1:80"}
            exp_annotations: {summary: "The backend 10.1.0.1:80 of a fails its health checks."}

  - interval: 1m
    input_series:
      - {series: 'flowshift_reordered_packets_total{worker="once"}', values: 0x2 1x15}
      - {series: 'flowshift_reordered_packets_total{worker="long_ago"}', values: 7x18}
      - {series: 'flowshift_scheduling_unordered{worker="once"}', values: 0x18}
      - {series: 'flowshift_reordered_packets_total{worker="unordered"}', values: 0+9x18}
      - {series: 'flowshift_scheduling_unordered{worker="unordered"}', values: 1x18}
      - {series: 'flowshift_controller_failed_reloads_total{worker="once"}', values: 0x2 1x15}
      - {series: 'flowshift_controller_failed_reloads_total{worker="restarted"}', values: 3x2 0x15}
    alert_rule_test:
      - alertname: FlowshiftReordering
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, worker: once}
            exp_annotations: {summary: once has reordered packets.}
      - alertname: FlowshiftReloadFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, worker: once}
            exp_annotations: {summary: "Reloading the configuration of once failed. The controller's log says why."}
      - {alertname: FlowshiftReordering, eval_time: 15m, exp_alerts: []}
      - {alertname: FlowshiftReloadFailed, eval_time: 15m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'flowshift_controller_ticks_total{worker="slow"}', values: 0+600x10}
      - {series: 'flowshift_controller_late_answers_total{worker="slow"}', values: 0+60x10}
      - {series: 'flowshift_controller_ticks_total{worker="prompt"}', values: 0+600x10}
      - {series: 'flowshift_controller_late_answers_total{worker="prompt"}', values: 0+6x10}
      - {series: 'flowshift_controller_ticks_total{worker="standby"}', values: 0x10}
      - {series: 'flowshift_controller_late_answers_total{worker="standby"}', values: 0x10}
    alert_rule_test:
      - {alertname: FlowshiftControllerLate, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftControllerLate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: slow}
            exp_annotations: {summary: The controller answers 10% of the ticks of slow late.}

  - interval: 1m
    input_series:
      - {series: 'flowshift_nic_fallbacks_total{worker="lacking",cause="unavailable"}', values: 1x10}
      - {series: 'flowshift_nic_fallbacks_total{worker="failing",cause="unavailable"}', values: 0x10}
      - {series: 'flowshift_nic_fallbacks_total{worker="failing",cause="update_failed"}', values: 0+5x10}
      - {series: 'flowshift_nic_fallbacks_total{worker="burst",cause="bad_tag"}', values: 0x3 900x6}
    alert_rule_test:
      - {alertname: FlowshiftNicFallback, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftNicFallback
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: lacking, cause: unavailable}
            exp_annotations: {summary: "The SmartNIC of lacking cannot do all its work, so the cores do it instead (unavailable)."}
          - exp_labels: {severity: warning, worker: failing, cause: update_failed}
            exp_annotations: {summary: "The SmartNIC of failing cannot do all its work, so the cores do it instead (update_failed)."}

  - interval: 1m
    input_series:
      - {series: 'flowshift_cluster_leading{job="led",instance="a"}', values: 1x10}
      - {series: 'flowshift_cluster_leading{job="led",instance="b"}', values: 0x10}
      - {series: 'flowshift_cluster_leading{job="unled",instance="c"}', values: 1x3 0x6}
    alert_rule_test:
      - {alertname: FlowshiftClusterNotLed, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftClusterNotLed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: unled}
            exp_annotations: {summary: "No controller leads the cluster, so nobody would replace a host that fails."}

  - interval: 1m
    input_series:
      - {series: 'flowshift_cluster_hosts_needed', values: 1x4 2x15}
      - {series: 'flowshift_cluster_host_state{worker="a",state="live"}', values: 1x20}
      - {series: 'flowshift_cluster_host_state{worker="a",state="fenced"}', values: 0x20}
      - {series: 'flowshift_cluster_host_state{worker="b",state="live"}', values: 1x20}
      - {series: 'flowshift_cluster_host_state{worker="c",state="live"}', values: 0x20}
      - {series: 'flowshift_cluster_host_state{worker="c",state="fenced"}', values: 1x20}
      - {series: 'flowshift_cluster_host_draining{worker="a"}', values: 0x20}
      - {series: 'flowshift_cluster_host_draining{worker="b"}', values: 1x20}
      - {series: 'flowshift_cluster_host_draining{worker="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: FlowshiftHostNotLive, eval_time: 4m, exp_alerts: []}
      - alertname: FlowshiftHostNotLive
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, worker: c, state: live}
            exp_annotations: {summary: "The host c is not live in its cluster. `flowshift hosts` says why."}
      - {alertname: FlowshiftTooFewHosts, eval_time: 12m, exp_alerts: []}
      - alertname: FlowshiftTooFewHosts
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The cluster needs 2 hosts, and has fewer."}
