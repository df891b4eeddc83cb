"""Every metric's name, type, labels and meaning."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Family:
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    #: Besides `worker`.
    labels: tuple[str, ...] = ()


_CLASS = ("chain", "class")
_FUNCTION = ("chain", "function")
_BACKEND = (*_FUNCTION, "backend")

#: By name, without the prefix and a counter's `_total`.
FAMILIES = {
    "worker_led": Family("gauge", "1 if this controller leads the worker."),
    "worker_standby": Family("gauge", "1 if the worker answers, but another controller leads it."),
    "controller_connections": Family("counter", "Connections made to the worker."),
    "controller_ticks": Family("counter", "Ticks received."),
    "controller_plans": Family("counter", "Plans sent."),
    "controller_answer_seconds": Family("counter", "Time from ticks' arrival to their answers."),
    "controller_late_answers": Family("counter", "Answers that took longer than the short period."),
    "controller_failed_reloads": Family("counter", "Reloads that failed."),
    "received_packets": Family("counter", "Packets that arrived, dropped ones included."),
    "sent_packets": Family("counter", "Packets sent."),
    "sent_bytes": Family("counter", "Wire lengths of the packets sent."),
    "dropped_packets": Family("counter", "Packets dropped.", ("reason", "cause")),
    "reordered_packets": Family("counter", "Packets that left after a later one of their flow."),
    "input_reordered_packets": Family("counter", "Packets that arrived out of order."),
    "local_packets": Family("counter", "Packets for the routed hop itself.", ("kind",)),
    "cached_packets": Family("counter", "Packets that the action cache forwarded."),
    "offloaded_packets": Family("counter", "Packets that ran away from their shard's owner."),
    "port_state": Family("gauge", "1 for the state that the port is in, and 0 for the others."),
    "port_state_changes": Family("counter", "Times that the port's state changed."),
    "port_received_packets": Family("counter", "Packets that arrived, dropped ones included."),
    "port_sent_packets": Family("counter", "Packets that left by the port."),
    "port_sent_bytes": Family("counter", "Their wire lengths."),
    "port_dropped_packets": Family("counter", "Packets that the port could not receive or send."),
    "next_hop_up": Family("gauge", "0 while a router that a route names does not answer ARP."),
    "flows": Family("gauge", "Flows in the tables now."),
    "flows_limit": Family("gauge", "The most flows that the tables hold."),
    "flows_opened": Family("counter", "Flows opened."),
    "flows_evicted": Family("counter", "Flows ended early, to make room."),
    "flow_table_bytes": Family("gauge", "Memory that the flow tables have taken."),
    "cache_monitoring": Family("gauge", "1 for the state of cache monitoring.", ("state",)),
    "cache_occupancy_bytes": Family("gauge", "Last-level cache that the worker fills."),
    "cores": Family("gauge", "Cores in each role now.", ("role",)),
    "core_used_seconds": Family("counter", "Time that cores were working or offloading."),
    "core_busy_seconds": Family("counter", "CPU time on polls that found work."),
    "reflex_recruitments": Family("counter", "Times that a core woke the sleeping ones."),
    "reflex_passes": Family("counter", "Times that a core's queues passed to another thread."),
    "moves": Family("counter", "Finished hand-offs.", ("kind",)),
    "handoff_pause_seconds": Family("histogram", "How long hand-offs held their flows."),
    "steering_writes": Family("counter", "Writes to the RETA, failed ones included."),
    "steering_failed_writes": Family("counter", "Writes to the RETA that failed."),
    "steering_moved_buckets": Family("counter", "RETA entries changed."),
    "steering_stray_packets": Family("counter", "Packets on a queue that their bucket had left."),
    "nic_in_use": Family("gauge", "1 if a SmartNIC is in use, 0 if none could be.", ("backend",)),
    "nic_flows": Family("gauge", "Flows in the NIC's table now."),
    "nic_flows_limit": Family("gauge", "The most flows that the NIC's table holds."),
    "nic_forwarded_flows": Family("gauge", "Flows whose chains the NIC runs now."),
    "nic_tagged_packets": Family("counter", "Packets whose tag spared a lookup."),
    "nic_forwarded_packets": Family("counter", "Packets that the NIC forwarded by itself."),
    "nic_load_ratio": Family("gauge", "The share of the NIC's rate that its flows take."),
    "nic_changes": Family("counter", "Changes of a flow's place on the NIC.", ("kind",)),
    "nic_fallbacks": Family("counter", "Work that the NIC left to the cores.", ("cause",)),
    "scheduling_threads": Family("gauge", "Threads that carry packets.", ("mode",)),
    "scheduling_unordered": Family("gauge", "1 if flows may leave out of order."),
    "scheduling_events": Family("counter", "What the threads did to share work.", ("kind",)),
    "scheduling_vacation_seconds": Family("counter", "Time that Metronome left cores alone."),
    "scheduling_held_seconds": Family("counter", "Time that chains held cores of Hermes."),
    "latency_seconds": Family("histogram", "Time from arrival to transmission.", _CLASS),
    "lost_packets": Family("counter", "Packets dropped for lack of room.", _CLASS),
    "slo_latency_seconds": Family("gauge", "The SLO's bound.", _CLASS),
    "slo_percentile_ratio": Family("gauge", "The SLO's percentile, from 0 to 1.", _CLASS),
    "slo_late_packets": Family("counter", "Packets sent later than the bound.", (*_CLASS, "bound")),
    "function_events": Family("counter", "A function's own counter.", (*_FUNCTION, "counter")),
    "routes": Family("gauge", "Routes in the routed hop's table.", ("family",)),
    "neighbours": Family("gauge", "Neighbours whose Ethernet addresses the kernel knows."),
    "nat_mappings": Family("gauge", "Mappings from the pool now.", _FUNCTION),
    "nat_addresses": Family("gauge", "Addresses in the pool.", _FUNCTION),
    "nat_ports": Family("gauge", "Ports in the pool, at all its addresses.", _FUNCTION),
    "nat_ports_taken": Family("gauge", "Those that have a mapping, or are in a block.", _FUNCTION),
    "nat_fullest_address_ports_taken": Family("gauge", "The most at one address.", _FUNCTION),
    "nat_hosts": Family("gauge", "Inside hosts that have a mapping.", _FUNCTION),
    "nat_host_ports": Family("gauge", "Mappings of the ten busiest hosts.", (*_FUNCTION, "host")),
    "backend_state": Family("gauge", "1, with the backend's state.", (*_BACKEND, "state")),
    "backend_healthy": Family("gauge", "0 while the backend fails its health checks.", _BACKEND),
    "backend_connections": Family("gauge", "Connections that are open now.", _BACKEND),
    "ids_rules": Family("gauge", "Rules that are loaded.", _FUNCTION),
    "ids_inspection_memory_bytes": Family("gauge", "Inspection memory in use.", _FUNCTION),
    "peer_up": Family("gauge", "1 while the copy of the peer's flows is current.", ("peer",)),
    "peer_flows": Family("gauge", "Copies of the peer's flows.", ("peer",)),
    "peer_refused_flows": Family("gauge", "Its records that did not fit.", ("peer",)),
    "peer_lag_seconds": Family("gauge", "The age of the latest news from the peer.", ("peer",)),
    "function_value": Family("gauge", "A plugin's own figure.", (*_FUNCTION, "gauge")),
    "function_omitted_counters": Family("gauge", "Counters that are not exported.", _FUNCTION),
}
