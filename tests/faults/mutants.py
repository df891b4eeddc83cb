"""Faults to seed in the real protocol: one for each mutation of the Spin model."""

from typing import NamedTuple


class Mutant(NamedTuple):
    source: str
    right: str
    wrong: str
    #: The two pieces of code change places.
    is_swap: bool = False

    def apply(self, text):
        assert text.count(self.right) == 1
        parts = text.split(self.right)
        if self.is_swap:
            assert text.count(self.wrong) == 1
            parts = [part.replace(self.wrong, self.right) for part in parts]
        return self.wrong.join(parts)


SHARDS = "workers/engine/handoff/shard_protocol.cc"
QUEUES = "workers/engine/handoff/queue_protocol.cc"
OWNER = "workers/engine/slow_path/owner.cc"
FLOW_AGER = "workers/engine/slow_path/flow_ager.cc"
FAST_PATH = "workers/engine/fast_path.cc"
ACTION_CACHE = "workers/engine/action_cache.cc"
POLL_LIST = "workers/sched/poll_list.cc"
COORDINATOR = "workers/agent/coordinator.cc"
RETA_UPDATER = "workers/agent/reta_updater.cc"


def unflushed(stage, forget):
    """Notes what a queue must wait for, and then forgets part of it."""
    queue = {"pass": "leaving", "drain": "queue"}[stage]
    return Mutant(
        QUEUES,
        f"note_last_pushed({queue});",
        f"""note_last_pushed({queue});
        for (CoreId core = 0; core < shared_state_->config.cores; ++core)
          if ({forget}) {queue}.last_pushed[core] = 0;""",
    )


MUTANTS = {
    "NO_MARK": Mutant(
        SHARDS,
        "if (++marks_received_[shard] < shared_state_->handoffs[shard].readers.size()) return;",
        """if (++marks_received_[shard] == 1) fence(shard);
        marks_received_[shard] %= shared_state_->handoffs[shard].readers.size();
        return;""",
    ),
    "NO_ACK": Mutant(
        SHARDS,
        "const CoreSet planned = shared_state_->handoffs[shard].from.executors();",
        "CoreSet planned; planned.add(self_);",
    ),
    "NO_PRIORITY_FENCE": Mutant(
        SHARDS,
        "ring_writer_->send_marker(core, Message::kFence, shard); });",
        "count_ack(shard, RingKind::kPriority); });",
    ),
    "EARLY_RELEASE": Mutant(OWNER, "may_release_regular = false;", "may_release_regular = true;"),
    "LATE_GRANT": Mutant(SHARDS, "if (grants_early_ ?", "if (false ?"),
    "NO_HOLD": Mutant(
        OWNER,
        "handoff.reroutes(packet.flow->id, packet.priority)",
        "false",
    ),
    "NO_OWN_FENCE": Mutant(
        SHARDS,
        "ring_writer_->send_marker(core, Message::kFence, shard, RingKind::kRegular);",
        """if (core == self_) handle(Message::kFence, shard, core, RingKind::kRegular);
        else ring_writer_->send_marker(core, Message::kFence, shard, RingKind::kRegular);""",
    ),
    "NO_TX_WAIT": Mutant(SHARDS, "!io_->is_on_wire(ack.transmitted)", "false"),
    "OVERTAKE": Mutant(
        OWNER,
        "releasing_.push_back(",
        "shard_states_[shard].phase = Phase::kOwned; releasing_.push_back(",
    ),
    "OVERLAP": Mutant(
        COORDINATOR,
        "if (is_running_[shard]) {",
        "if (is_running_[shard] && shared_state_->handoffs[shard].to == goal) {",
    ),
    "DROP_MARK": Mutant(
        "workers/engine/handoff/ring_writer.cc",
        "require_room(push(to, kind, {.shard = subject}, marker, ring_to(to, kind).capacity()));",
        "push(to, kind, {.shard = subject}, marker, shared_state_->priority_limit());",
    ),
    "NO_ALLOWANCE": Mutant(
        "workers/engine/shared_state.cc",
        "window + spare_slots(config, queues);",
        "window;",
    ),
    "EARLY_FREE": Mutant(FLOW_AGER, "!shared_state_->is_done(flow.ring_position)", "false"),
    "SWEEP_HOLDING": Mutant(
        FLOW_AGER,
        "owner_->is_at_rest(shard_)",
        "owner_->shard_states_[shard_].phase != Owner::Phase::kElsewhere",
    ),
    "PASS_NO_RINGS": unflushed("pass", "core != self_"),
    "PASS_NO_TX": unflushed("pass", "core == self_"),
    "PASS_IN_MOVE": Mutant(COORDINATOR, "} else if (running_ == 0) {", "} else {"),
    "NO_ARM": Mutant(
        RETA_UPDATER,
        "command_queues(Command::Kind::kArm, true);",
        "reta_->begin_write(entries_);",
        is_swap=True,
    ),
    "NO_GRACE": Mutant(RETA_UPDATER, "now + reta_->grace();", "now;"),
    "NO_DRAIN": Mutant(QUEUES, "shared_state_->queue(queue).rehome_drain.begin(*io_, queue);", ""),
    "DRAIN_NO_RINGS": unflushed("drain", "core != self_"),
    "DRAIN_NO_TX": unflushed("drain", "core == self_"),
    "RELEASE_IN_MOVE": Mutant(RETA_UPDATER, "stage_ = owners_changing ?", "stage_ = false ?"),
    "BUCKET_OVERTAKE": Mutant(
        QUEUES,
        "ReceiveQueue& target = shared_state_->queue(queue);",
        """ReceiveQueue& target = shared_state_->queue(queue);
        std::ranges::replace(target.buckets, BucketState::kArriving, BucketState::kAccepted);""",
    ),
}

#: Faults that show only under a scheduler, which the model does not have.
SCHEDULED_MUTANTS = {
    "TASKS_UNFENCED": Mutant(SHARDS, "shared_state_->tasks.with_tasks(planned, shard)", "planned"),
    "TWO_HOLDERS": Mutant(
        "workers/sched/sharing.cc",
        "return run_queue_.ring(task) ?",
        "run_queue_.ring(task); run_queue_.post(task, threads().now()); return true ?",
    ),
    "LOST_RING": Mutant(
        "workers/sched/hermes.cc",
        "if (note.parks && run_queue_.park(note.task))",
        "if (note.parks && run_queue_.slots_[note.task].state.exchange({}) == RunQueue::State{})",
    ),
    "NO_LOCK": Mutant("workers/sched/metronome.cc", "!state.lock.try_take()", "false"),
    "EARLY_TAIL": Mutant(
        "workers/sched/corec.cc",
        "thread_state.queue = &queue;",
        "thread_state.queue = &queue; queue.complete(thread_state.claim);",
    ),
}

#: Faults that show only where a function keeps packets back.
SHAPED_MUTANTS = {
    "NO_PAUSE": Mutant(
        OWNER,
        "if (keepers_) keepers_->pause(shard);",
        "if (keepers_) { keepers_->pause(shard); keepers_->resume(shard); }",
    ),
    "NO_RESUME": Mutant(OWNER, "if (keepers_) keepers_->resume(shard);", ""),
    "FREE_WHILE_KEPT": Mutant(FLOW_AGER, "owner_->has_delayed(flow)", "false"),
}

#: Faults that show only where packets take the fast path.
CACHED_MUTANTS = {
    "FAST_OVERTAKES": Mutant(FAST_PATH, "hits_ &= ~behind_misses(all & ~hits_);", ""),
    "SLOW_OVERTAKES": Mutant(
        "workers/engine/transmitter.cc", "if (burst_.empty()) {", "if (true) {"
    ),
    "NO_REVOKE": Mutant(
        "workers/engine/slow_path/lookup.cc", "shared_state_->revoke_action(self_, *flow);", ""
    ),
    "FREE_WITH_ACTION": Mutant(FLOW_AGER, "shared_state_->revoke_action(self_, flow);", ""),
    "OPEN_AFTER_MARK": Mutant("workers/engine/receiver.cc", "owner_->close_fast_path(shard);", ""),
    "OPEN_WHILE_HOLDING": Mutant(
        OWNER, "close_fast_path(shard);\n  holding_since_[shard]", "holding_since_[shard]"
    ),
    "CACHE_DIVERTED": Mutant(FAST_PATH, "if (diverting_shards_ != 0) forget", "if (false) forget"),
}

#: Faults that show only where the reflex passes cores between threads.
REFLEX_MUTANTS = {
    "POLLED_TWICE": Mutant(POLL_LIST, "std::erase(cores_, core);", ""),
    "PASSED_ASLEEP": Mutant(POLL_LIST, "engine_->shared_state().core_context(to).io->wake();", ""),
    "WAKES_OWN_THREAD": Mutant(
        "workers/engine/shared_state.cc", "core_context(thread).io->", "core_context(core).io->"
    ),
}

EXPORTER = "workers/state/flow_exporter.cc"
SUCCESSION = "workers/state/live_succession.cc"

#: Faults that show only where chains change, or another worker takes over.
CHANGE_MUTANTS = {
    "CARRIED_WITH_ACTION": Mutant(
        SUCCESSION, "former_->revoke_action(core, flow);\n\n", "flow.ring_position = {};"
    ),
    "NEW_FLOW_MOVED": Mutant(
        "workers/flow/flow_table.cc", "index_.memory().note_insertion(number);", ""
    ),
    "MOVED_IN_PART": Mutant("workers/flow/flow_memory.cc", "former.entry_size)", "kCacheLine)"),
    "PACKET_NOT_LISTED": Mutant(
        EXPORTER, "if (follows_every_packet_[visit.shard]) flow.checked_sides = 0;", ""
    ),
    "SENT_BEFORE_ITS_PACKET": Mutant(
        EXPORTER, "if (!follows_every_packet_[visit.shard]) return", "return"
    ),
    "SENT_WHILE_RUNNING": Mutant(EXPORTER, "if (visit.owner == nullptr) return", "return"),
    "LAST_CHANGES_UNSENT": Mutant(
        "workers/agent/upgrade/handover.cc", "replication_->publisher().drain();", ""
    ),
    "COPY_ENDS_EARLY": Mutant(EXPORTER, "changes.note_owed(number);", ";"),
    "COPY_NOT_KEPT": Mutant(
        "workers/state/passive_flows.cc", "if (has_ended) return;", "if (visit.core != 0) return;"
    ),
}

HOST_MOVE = "workers/agent/cluster/host_move.cc"
MEMBER = "workers/agent/cluster/member.cc"
SHARD_COPIES = "workers/agent/cluster/shard_copies.cc"

#: Faults that show only where shards move between hosts.
CLUSTER_MUTANTS = {
    "NO_WAIT_FOR_READY": Mutant(HOST_MOVE, "host.hellos.are_all_ready(epoch_)", "true"),
    "NO_WAIT_FOR_SWITCH": Mutant(HOST_MOVE, "host.hellos.have_all_switched(epoch_)", "true"),
    "NO_WIRE_BARRIER": Mutant(HOST_MOVE, "has_passed_transmit_barrier(host.shared_state)", "true"),
    "QUEUES_NOT_READ": Mutant(HOST_MOVE, "has_passed_receive_barrier(host.shared_state)", "true"),
    "RINGS_NOT_READ": Mutant(HOST_MOVE, "rings_.is_passed()", "true"),
    "RELEASED_AFTER_FENCE": Mutant(
        "workers/engine/cluster/route_follower.cc", "may_send(shard)", "is_at_rest(shard)"
    ),
    "HELLO_NOT_REPEATED": Mutant(
        "workers/agent/cluster/hellos.cc", "!has_news && now < due_", "!has_news"
    ),
    "NO_HOST_FENCE": Mutant(MEMBER, "if (is_fenced_by_hello()) notice_fence(now);", ""),
    "MOVE_NOT_EXACT": Mutant(
        "workers/agent/replication/flow_publisher.cc", "exact |= feed->part->leaving;", ";"
    ),
    "COPY_NOT_ADOPTED": Mutant(SHARD_COPIES, "shard.sweep = ClusterShard::Sweep::kAdopt;", ""),
    "HOLD_OVERTAKEN": Mutant(
        "workers/engine/cluster/redirector.cc", " || shard.held.size() != 0", ""
    ),
}

#: Faults in an action itself. A comparison with the slow path finds these, on one core.
ACTION_MUTANTS = {
    "OUTLIVES_ADJUSTMENT": Mutant(FAST_PATH, "cache_.notice_adjustments();", ""),
    "OUTLIVES_TIMEOUT": Mutant(
        ACTION_CACHE, "- last_seen <= shortest_timeout_", "- last_seen <= ~0U"
    ),
    "ANY_SIDE": Mutant(
        ACTION_CACHE, "(cached_ingress & side) == 0", "(cached_ingress * side) == 0"
    ),
    "REPLY_NOT_UNDONE": Mutant(ACTION_CACHE, "forward_changes ^ is_reply", "forward_changes"),
    "FILLS_IN_UDP_CHECKSUM": Mutant(
        ACTION_CACHE, "new_checksum &= ~(is_udp & where(checksum == 0));", ""
    ),
    "ANY_FLAGS": Mutant(
        "workers/engine/burst_parser.cc", "flags == TcpHeader::kAck", "flags == flags"
    ),
}
