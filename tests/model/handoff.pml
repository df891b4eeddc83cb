/*
 * The protocol of docs/handoff.md, as workers/engine and workers/agent carry it out.
 *
 *   spin -DCORES=3 -DHANDOFFS=2 -a handoff.pml
 *   gcc -O2 -DSAFETY -DNOREDUCE -o pan pan.c && ./pan
 *   spin -DCORES=3 -DHANDOFFS=2 -t -p handoff.pml     # replays a counterexample
 *
 * Cores share nothing but rings, so each handler is one indivisible step on one packet or marker.
 * Each thing that a core polls is a process of its own, which covers every order of polling.
 */

#include "options.pml"
#include "state.pml"
#include "agent.pml"
#include "data_path.pml"
#include "shard_protocol.pml"
#include "queue_protocol.pml"
#include "core.pml"
#include "port.pml"

/* Any placement at rest. By symmetry, bucket 0 goes to queue 0, and core 0 reads that. */
inline choose_placement() {
  for (n : 0 .. SHARDS - 1) {
    select (choice : 0 .. CORES - 1);
    handoff[n].from = choice;
    handoff[n].to = choice;
    table_at[n] = choice;
    core[choice].shard[n].phase = OWNED;
    for (other : 0 .. QUEUES - 1) { queue[other].owner[n] = choice }
  }
  for (n : 0 .. FLOWS - 1) {
    choose_executor(n);
    flow[n].executor = choice;
    flow[n].has_entry = !EXPIRY;
    reroute[n].from = choice;
    reroute[n].to = choice
  }
  for (n : 1 .. QUEUES - 1) {
    select (choice : 0 .. CORES - 1);
    queue[n].reader = choice;
    queue[n].next_reader = choice
  }
  for (n : 1 .. BUCKETS - 1) { select (choice : 0 .. QUEUES - 1); bucket[n].entry = choice }
}

inline start_processes() {
  run coordinator();
  for (n : 0 .. CORES - 1) {
    run read_commands(n);
    for (other : 0 .. QUEUES - 1) { run receive(n, other); run advance_queue(n, other) }
    for (other : 0 .. CORES - 1) { run read_ring(other, n, REGULAR); run read_ring(other, n, PRIORITY) }
    for (other : 0 .. SHARDS - 1) { run advance_shard(n, other) }
    for (other : 0 .. EXPIRY * FLOWS - 1) { run sweep(n, other) }
    if :: WIRE -> run wire(n) :: else fi
  }
  for (n : 0 .. FLOWS - 1) { run traffic(n) }
#if REHOMES > 0
  run reta_updater();
  for (n : 0 .. BUCKETS - 1) { run write_entry(n) }
  for (n : 0 .. QUEUES - 1) { run deliver(n) }
#endif
}

inline check_at_rest() {
  CHECK(ALL_FINISHED, handoffs_running == 0 && queues_moving == 0 && rehome == IDLE);
  for (s : 0 .. SHARDS - 1) {
    for (c : 0 .. CORES - 1) {
      CHECK(NOTHING_HELD, !IS_HOLDING(c, s) && len(HELD(c, s)) + len(URGENT(c, s)) == 0);
      CHECK(ALL_AGREE, (core[c].shard[s].phase == OWNED) == (c == handoff[s].to))
    }
    for (q : 0 .. QUEUES - 1) { CHECK(ALL_AGREE, queue[q].owner[s] == handoff[s].to) }
  }
  for (q : 0 .. QUEUES - 1) {
    CHECK(NOTHING_HELD, queue[q].arriving == 0 && len(bucket_hold[q]) == 0)
  }
  CHECK(ALL_COUNTED, departed == PACKETS)
}

inline check_priority_has_left() {
  for (f : PARKED .. FLOWS - 1) { CHECK(PRIORITY_PASSES, history[f].last_run == history[f].arrived) }
}

init {
  byte n, other, choice;
  atomic { read_choice(); choose_placement(); start_processes(); choice = 0 }
  /* Every step uses up something finite, so every run gets here. */
  timeout -> d_step { if :: BACKLOG -> check_priority_has_left() :: else -> check_at_rest() fi }
}
