/* The agent, under every controller there could be. */

inline command(receiver, kind, about) {
  CHECK(MARKER_ROOM, len(commands[receiver]) < SHARDS + QUEUES);
  commands[receiver]!kind, about
}

/* Coordinator */

inline report_handoff_done(shard_id) {
  for (f : 0 .. FLOWS - 1) {
    if :: SHARD_OF(f) == shard_id -> reroute[f].from = reroute[f].to :: else fi
  }
  handoff[shard_id].from = handoff[shard_id].to;
  handoff[shard_id].readers = 0;
  handoff[shard_id].reader_count = 0;
  is_running[shard_id] = false;
  handoffs_running--
}

inline choose_executor(flow_id) {
  if
  :: OFFLOAD -> select (choice : 0 .. CORES - 1)
  :: else -> choice = handoff[SHARD_OF(flow_id)].to
  fi
}

/* Any new route. */
inline start_handoff() {
  select (choice : 0 .. CORES - 1);
  handoff[chosen].from = handoff[chosen].to;
  handoff[chosen].to = choice;
  for (n : 0 .. FLOWS - 1) {
    if
    :: SHARD_OF(n) == chosen ->
       choose_executor(n);
       reroute[n].from = reroute[n].to;
       reroute[n].to = choice
    :: else
    fi
  }
  skip;  /* Spin lets no loop break into a d_step. */
  d_step {
    for (q : 0 .. QUEUES - 1) {
      if
      :: handoff[chosen].readers & BIT(queue[q].reader)
      :: else ->
         handoff[chosen].readers = handoff[chosen].readers | BIT(queue[q].reader);
         handoff[chosen].reader_count++
      fi
    }
    is_running[chosen] = true;
    handoffs_running++;
    handoffs_ungranted++;
    command(handoff[chosen].to, BEGIN, chosen)
  }
}

/* Any new readers, for any number of queues at once. */
inline start_passes() {
  for (n : 0 .. QUEUES - 1) {
    select (choice : 0 .. CORES - 1);
    queue[n].next_reader = choice;
    if
    :: choice != queue[n].reader -> queues_moving++; command(queue[n].reader, PASS_QUEUE, n)
    :: else
    fi
  }
}

#define MAY_BEGIN(s) (!is_running[s] || MUTATED(OVERLAP))

proctype coordinator() {
  byte chosen, choice, n;
end:
  do
  :: atomic {
       handoffs_left > 0 && queues_moving == 0 && (MAY_BEGIN(0) || MAY_BEGIN(SHARDS - 1)) ->
       if :: MAY_BEGIN(0) :: SHARDS > 1 && MAY_BEGIN(SHARDS - 1) -> chosen = SHARDS - 1 fi;
       handoffs_left--;
       start_handoff();
       chosen = 0; choice = 0; n = 0
     }
  :: atomic {
       passes_left > 0 && queues_moving == 0 && rehome == IDLE &&
       (handoffs_running == 0 || MUTATED(PASS_IN_MOVE)) ->
       passes_left--;
       start_passes();
       choice = 0; n = 0
     }
  /* The controller stops. What has begun must end without it. */
  :: d_step {
       handoffs_left + passes_left + rehomes_left > 0 ->
       handoffs_left = 0; passes_left = 0; rehomes_left = 0
     }
  od
}

/* RetaUpdater */

#if REHOMES > 0

#define IS_TARGET(n) (bucket[0].target == n || bucket[BUCKETS - 1].target == n)
#define IS_WRITTEN (bucket[0].unwritten == NOBODY && bucket[BUCKETS - 1].unwritten == NOBODY)

inline command_queues(kind, condition) {
  for (q : 0 .. QUEUES - 1) {
    if :: condition -> reports_due++; command(queue[q].reader, kind, q) :: else fi
  }
}

proctype reta_updater() {
  byte choice, n;
end:
  do
  /* Any buckets to any queues, even their present ones: a failed write leaves those unknown. */
  :: atomic {
       rehome == IDLE && rehomes_left > 0 && queues_moving == 0 && IS_WRITTEN ->
       rehomes_left--;
       for (n : 0 .. BUCKETS - 1) {
         if :: select (choice : 0 .. QUEUES - 1); bucket[n].target = choice :: BUCKETS > 1 fi
       }
       choice = 0; n = 0;
       d_step { command_queues(ARM, IS_TARGET(q)); rehome = ARMING }
     }
  :: d_step {
       rehome == ARMING && (reports_due == 0 || MUTATED(NO_ARM)) ->
       for (b : 0 .. BUCKETS - 1) { bucket[b].unwritten = bucket[b].target }
       rehome = WRITING
     }
  /* The write returns and the grace period passes, or a late port misses both. */
  :: d_step {
       rehome == WRITING &&
       (NIC == LATE || (IS_WRITTEN && (packets_in_transit == 0 || MUTATED(NO_GRACE)))) ->
       command_queues(DRAIN, true);
       rehome = AWAITING_DRAIN
     }
  /* The code also holds new hand-offs back here, so that it gets its turn. */
  :: d_step {
       rehome == AWAITING_DRAIN && reports_due == 0 &&
       (handoffs_ungranted == 0 || MUTATED(RELEASE_IN_MOVE)) ->
       command_queues(RELEASE, IS_TARGET(q));
       rehome = AWAITING_RELEASE
     }
  :: d_step {
       rehome == AWAITING_RELEASE && reports_due == 0 ->
       for (b : 0 .. BUCKETS - 1) { bucket[b].target = NOBODY }
       rehome = IDLE
     }
  od
}

#endif
