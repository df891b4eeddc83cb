/* A packet's way through a core, `me`. The sections follow the classes in workers/engine. */

#define SHARD_STATE(s) core[me].shard[s]

inline count_down(counter) {
  if :: counter > 0 -> counter-- :: else fi
}

/* RingWriter */

inline send_by(which, receiver, marker, about) {
  if
  :: MUTATED(DROP_MARK) && !HAS_ROOM(RING(me, receiver, which))
  :: else ->
     CHECK(MARKER_ROOM, len(RING(me, receiver, which)) < RING_SLOTS);
     RING(me, receiver, which)!marker, about
  fi
}

inline send_marker(its_receiver, its_kind, its_subject) {
  send_by(PRIORITY, its_receiver, its_kind, its_subject)
}

/* Executor */

inline drop() {
  CHECK(NOTHING_LOST, ROOM != 0 && !LOSSLESS);
  departed++
}

inline transmit() {
  check_order(IN_ORDER, history[FLOW(packet)].last_run);
  if :: WIRE -> tx[me]!packet :: else -> departed++ fi
}

inline run_from_ring() {
  f = FLOW(packet);
  CHECK(ENTRY_ALIVE, flow[f].has_entry);
  history[f].waiting--;
  if :: history[f].waiting == 0 -> history[f].waiting_in = 0 :: else fi;
  transmit()
}

/* Owner */

inline look_up() {
  f = FLOW(packet);
  CHECK(EXCLUSIVE_TABLE, table_at[SHARD_OF(f)] == me);
  flow[f].has_entry = true
}

/* No two cores can run a flow at once, as long as all of its packets wait in one ring. */
inline send_to_executor() {
  target = flow[f].executor;
  ring_kind = HAS_PRIORITY(f);
  if
  :: target == me && f >= PARKED ->
     CHECK(EXCLUSIVE_STATE, history[f].waiting == 0);
     transmit()
  :: else ->
     CHECK(EXCLUSIVE_STATE,
           history[f].waiting == 0 || history[f].waiting_in == RING_ID(me, target, ring_kind));
     if
     :: HAS_ROOM(RING(me, target, ring_kind)) ->
        RING(me, target, ring_kind)!EXECUTE, packet;
        flow[f].position_ring = RING_ID(me, target, ring_kind);
        flow[f].position_behind = len(RING(me, target, ring_kind));
        history[f].waiting++;
        history[f].waiting_in = RING_ID(me, target, ring_kind)
     :: else -> drop()
     fi
  fi
}

/* All of a core's holds share one pool. */
#define FOR_SHARD(n) ((n < SHARDS) * (len(HELD(me, n % SHARDS)) + len(URGENT(me, n % SHARDS))))
#define FOR_QUEUE(n) ((n < QUEUES && queue[n % QUEUES].reader == me) * len(bucket_hold[n % QUEUES]))
#define HELD_HERE (FOR_SHARD(0) + FOR_SHARD(1) + FOR_QUEUE(0) + FOR_QUEUE(1) + FOR_QUEUE(2))

inline keep(buffer) {
  if :: ROOM == 0 || HELD_HERE < ROOM -> buffer!packet :: else -> drop() fi
}

#define HOLDS(s, which) \
  (SHARD_STATE(s).phase == which && !(MUTATED(OVERTAKE) && SHARD_STATE(s).is_releasing))

inline hold_by_class() {
  if :: HAS_PRIORITY(f) -> keep(URGENT(me, s)) :: else -> keep(HELD(me, s)) fi
}

#define IS_REGULAR_AND_AFFECTED \
  (!HAS_PRIORITY(f) && (MOVES_SHARD(s) || (REROUTES(f) && !MUTATED(NO_HOLD))))

inline admit() {
  s = SHARD_OF(FLOW(packet));
  if
  :: HOLDS(s, HOLDING_ALL) -> if :: PARKED > 0 -> keep(URGENT(me, s)) :: else -> keep(HELD(me, s)) fi
  :: else ->
     look_up();
     if
     :: HOLDS(s, HOLDING_REROUTED) && REROUTES(f) && !MUTATED(NO_HOLD) -> hold_by_class()
     :: HOLDS(s, HOLDING_REGULAR) && IS_REGULAR_AND_AFFECTED -> keep(HELD(me, s))
     :: else -> send_to_executor()
     fi
  fi
}

/* Step 5. The shard goes on holding until advance_shard() finds nothing left. */
inline take_over(shard_id) {
  for (f : 0 .. FLOWS - 1) {
    if :: SHARD_OF(f) == shard_id -> flow[f].executor = reroute[f].to :: else fi
  }
  SHARD_STATE(shard_id).is_releasing = true;
  handoffs_ungranted--
}

/* Receiver */

#define READS(n) (queue[n].reader == me && queue[n].phase != PASSING && queue[n].phase != PASSED)

inline steer(from_queue) {
  target = queue[from_queue].owner[SHARD_OF(FLOW(packet))];
  if
  :: FLOW(packet) < NOT_IP -> transmit()
  :: else ->
     if
     :: target == me -> admit()
     :: target != me && HAS_ROOM(RING(me, target, PRIORITY)) ->
        RING(me, target, PRIORITY)!ADMIT, packet
     :: else -> drop()
     fi
  fi
}

#define HAS_BUCKET(set) ((set) & BIT(BUCKET_OF(FLOW(packet))))

proctype receive(byte me, id) {
end:
  do
  :: d_step {
       READS(id) && VISIBLE(id) > 0 ->
       rx[id]?packet;
       count_down(queue[id].left_to_drain);
       if :: HAS_BUCKET(queue[id].gone) -> has_strays = true :: else fi;
       if
       :: HAS_BUCKET(queue[id].arriving) &&
          !(MUTATED(BUCKET_OVERTAKE) && queue[id].phase == RELEASING) -> keep(bucket_hold[id])
       :: else -> steer(id)
       fi
     }
  od
}
