"""Every metric's name, type, labels and meaning."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Family:
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    #: Besides `worker`, which every metric has unless it is about a whole cluster.
    labels: tuple[str, ...] = ()


_CLASS = ("chain", "class")
_FUNCTION = ("chain", "function")
_BACKEND = (*_FUNCTION, "backend")

#: By name, without the prefix and a counter's `_total`.
FAMILIES = {
    "worker_led": Family("gauge", "1 if this controller leads the worker."),
    "worker_standby": Family("gauge", "1 if the worker answers, but another controller leads it."),
    "controller_connections": Family("counter", "Connections made to the worker."),
    "controller_ticks": Family("counter", "Ticks (reports of load) received from the worker."),
    "controller_plans": Family("counter", "Plans sent to the worker."),
    "controller_answer_seconds": Family(
        "counter", "Total time that the controller took to answer ticks."
    ),
    "controller_late_answers": Family(
        "counter", "Ticks whose answer took longer than control.short."
    ),
    "controller_failed_reloads": Family("counter", "Reloads of the configuration that failed."),
    "received_packets": Family("counter", "Packets that arrived, dropped ones included."),
    "sent_packets": Family("counter", "Packets sent."),
    "sent_bytes": Family("counter", "Bytes sent, as the packets' lengths on the wire."),
    "dropped_packets": Family("counter", "Packets dropped.", ("reason", "cause")),
    "reordered_packets": Family("counter", "Packets that left after a later one of their flow."),
    "input_reordered_packets": Family("counter", "Packets that arrived out of order."),
    "local_packets": Family("counter", "Packets addressed to the routed hop itself.", ("kind",)),
    "cached_packets": Family("counter", "Packets forwarded on the fast path."),
    "offloaded_packets": Family(
        "counter", "Packets that ran on a core other than their shard's owner."
    ),
    "port_state": Family("gauge", "1 for the state that the port is in, and 0 for the others."),
    "port_state_changes": Family("counter", "Times that the port's state changed."),
    "port_received_packets": Family(
        "counter", "Packets that arrived at the port, dropped ones included."
    ),
    "port_sent_packets": Family("counter", "Packets that left by the port."),
    "port_sent_bytes": Family(
        "counter", "Bytes sent by the port, as the packets' lengths on the wire."
    ),
    "port_dropped_packets": Family("counter", "Packets that the port could not receive or send."),
    "next_hop_up": Family("gauge", "1 if the next hop answers ARP, and 0 if it does not."),
    "flows": Family("gauge", "Flows in the tables now."),
    "flows_limit": Family("gauge", "The most flows that the tables can hold (worker.max_flows)."),
    "flows_opened": Family("counter", "Flows opened."),
    "flows_evicted": Family("counter", "Flows ended early, to make room."),
    "flow_table_bytes": Family("gauge", "Memory that the flow tables have taken."),
    "cache_monitoring": Family(
        "gauge",
        "1 for the state that CPU cache monitoring is in, and 0 for the others.",
        ("state",),
    ),
    "cache_occupancy_bytes": Family("gauge", "Last-level CPU cache that the worker occupies."),
    "cores": Family("gauge", "Cores in each role now.", ("role",)),
    "core_used_seconds": Family("counter", "Time that cores were working or offloading."),
    "core_busy_seconds": Family(
        "counter", "CPU time that cores spent on packets, without idle polling."
    ),
    "reflex_recruitments": Family("counter", "Times that the reflex woke sleeping cores."),
    "reflex_passes": Family(
        "counter", "Times that the reflex passed a core's work to another thread."
    ),
    "moves": Family("counter", "Hand-offs between cores that have finished.", ("kind",)),
    "handoff_pause_seconds": Family("histogram", "How long packets were paused by each hand-off."),
    "steering_writes": Family(
        "counter", "Writes to the NIC's redirection table (RETA), failed ones included."
    ),
    "steering_failed_writes": Family("counter", "Writes to the RETA that failed."),
    "steering_moved_buckets": Family("counter", "RETA entries changed."),
    "steering_stray_packets": Family(
        "counter", "Packets that arrived on their old queue after a RETA change."
    ),
    "nic_in_use": Family(
        "gauge", "1 if a SmartNIC is in use, and 0 if none is available.", ("backend",)
    ),
    "nic_flows": Family("gauge", "Flows in the NIC's table now."),
    "nic_flows_limit": Family("gauge", "The most flows that the NIC's table holds."),
    "nic_forwarded_flows": Family("gauge", "Flows whose chains the NIC runs now."),
    "nic_tagged_packets": Family(
        "counter", "Packets that skipped the flow lookup because the NIC tagged them."
    ),
    "nic_forwarded_packets": Family("counter", "Packets that the NIC forwarded by itself."),
    "nic_load_ratio": Family(
        "gauge", "The rate of packets that the NIC forwards, as a share of smartnic.rate."
    ),
    "nic_changes": Family(
        "counter",
        "Flows added to or removed from the NIC, or whose chain moved to or from it.",
        ("kind",),
    ),
    "nic_fallbacks": Family(
        "counter", "Times that the cores had to do work that was meant for the NIC.", ("cause",)
    ),
    "scheduling_threads": Family("gauge", "Threads that process packets.", ("mode",)),
    "scheduling_unordered": Family(
        "gauge", "1 if a flow's packets may leave out of order (rx.ordering: none)."
    ),
    "scheduling_events": Family(
        "counter", "Events of the scheduling mode, such as steals and preemptions.", ("kind",)
    ),
    "scheduling_vacation_seconds": Family(
        "counter", "Time in which no Metronome thread polled a core's queues."
    ),
    "scheduling_held_seconds": Family("counter", "Time for which Hermes gave cores to chains."),
    "latency_seconds": Family("histogram", "Time from arrival to transmission.", _CLASS),
    "lost_packets": Family(
        "counter", "Packets dropped because a queue, a table or a pool was full.", _CLASS
    ),
    "slo_latency_seconds": Family("gauge", "The SLO's bound on latency.", _CLASS),
    "slo_percentile_ratio": Family("gauge", "The SLO's percentile, from 0 to 1.", _CLASS),
    "slo_late_packets": Family(
        "counter", "Packets sent later than the SLO's bound.", (*_CLASS, "bound")
    ),
    "function_events": Family("counter", "A function's own counter.", (*_FUNCTION, "counter")),
    "routes": Family("gauge", "Routes in the routed hop's table.", ("family",)),
    "neighbours": Family("gauge", "Neighbours whose Ethernet addresses the kernel knows."),
    "nat_mappings": Family("gauge", "Current mappings to the NAT's pool.", _FUNCTION),
    "nat_addresses": Family("gauge", "Addresses in the NAT's pool.", _FUNCTION),
    "nat_ports": Family("gauge", "Ports in the NAT's pool, over all its addresses.", _FUNCTION),
    "nat_ports_taken": Family(
        "gauge", "Ports of the NAT's pool that have a mapping, or are in a port block.", _FUNCTION
    ),
    "nat_fullest_address_ports_taken": Family(
        "gauge", "Ports taken at the fullest address of the NAT's pool.", _FUNCTION
    ),
    "nat_hosts": Family("gauge", "Inside hosts that have a mapping.", _FUNCTION),
    "nat_host_ports": Family(
        "gauge",
        "Mappings of each of the ten inside hosts that have the most.",
        (*_FUNCTION, "host"),
    ),
    "backend_state": Family(
        "gauge", "Always 1. The label gives the backend's state.", (*_BACKEND, "state")
    ),
    "backend_healthy": Family("gauge", "0 while the backend fails its health checks.", _BACKEND),
    "backend_connections": Family("gauge", "Open connections to the backend.", _BACKEND),
    "ids_rules": Family("gauge", "Rules that the IDS has loaded.", _FUNCTION),
    "ids_inspection_memory_bytes": Family(
        "gauge", "Inspection memory that the IDS is using.", _FUNCTION
    ),
    "peer_up": Family("gauge", "1 while the copy of the peer's flows is current.", ("peer",)),
    "peer_flows": Family("gauge", "Flows of the peer that this worker has a copy of.", ("peer",)),
    "peer_refused_flows": Family(
        "gauge", "Flows of the peer that did not fit this worker's chains or tables.", ("peer",)
    ),
    "peer_lag_seconds": Family("gauge", "The age of the latest update from the peer.", ("peer",)),
    "redirected_packets": Family(
        "counter", "Packets passed to the cluster's host that owns their shard."
    ),
    "cluster_live": Family("gauge", "1 if this host is live in its own map of the cluster."),
    "cluster_shards": Family("gauge", "Shards that the host serves now."),
    "cluster_standby_shards": Family(
        "gauge", "Shards of which this host has a current standby copy."
    ),
    "cluster_leading": Family("gauge", "1 if this controller makes the cluster's maps."),
    "cluster_hosts_needed": Family("gauge", "Hosts that the load needs, with the spare ones."),
    "cluster_moves": Family("counter", "Moves of shards between hosts."),
    "cluster_host_state": Family(
        "gauge", "1 for the state that the host is in, and 0 for the others.", ("state",)
    ),
    "cluster_host_draining": Family("gauge", "1 if the host has been asked to give up its shards."),
    "function_value": Family("gauge", "A gauge that a plugin reports.", (*_FUNCTION, "gauge")),
    "function_omitted_counters": Family(
        "gauge", "Counters of the function that are left out, since it has too many.", _FUNCTION
    ),
}
