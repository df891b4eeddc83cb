/* QueueProtocol: one core's part in passing a queue, and in a rehome. */

inline note_last_pushed(n, skips_rings, skips_wire) {
  for (c : 0 .. CORES - 1) {
    if
    :: c == me && !skips_wire -> queue[n].behind[c] = len(tx[me])
    :: c != me && !skips_rings -> queue[n].behind[c] = len(RING(me, c, PRIORITY))
    :: else
    fi
  }
}

#define BEHIND(n, c) queue[n].behind[(c) % CORES]
#define IS_FLUSHED(n) (BEHIND(n, 0) + BEHIND(n, 1) + BEHIND(n, 2) + BEHIND(n, 3) == 0)

inline pass() {
  note_last_pushed(subject, MUTATED(PASS_NO_RINGS), MUTATED(PASS_NO_TX));
  queue[subject].phase = PASSING
}

inline adopt() {
  queue[subject].reader = me;
  queue[subject].phase = READING;
  queues_moving--
}

inline arm() {
  for (b : 0 .. BUCKETS - 1) {
    if
    :: bucket[b].target == subject ->
       queue[subject].arriving = queue[subject].arriving | BIT(b);
       queue[subject].gone = queue[subject].gone & ~BIT(b)
    :: else
    fi
  }
  reports_due--
}

/* An empty burst, or a queue's depth, proves that at least what is there now has been read. */
inline drain() {
  queue[subject].left_to_drain = (MUTATED(NO_DRAIN) -> 0 : VISIBLE(subject));
  queue[subject].phase = DRAINING
}

/* Only a late port makes strays matter, so the others are spared the states. */
inline mark_gone(n) {
  for (b : 0 .. BUCKETS - 1) {
    if
    :: NIC == LATE && bucket[b].target != NOBODY && bucket[b].target != n ->
       queue[n].gone = queue[n].gone | BIT(b)
    :: else
    fi
  }
}

#define IS_AT(stage) (queue[id].reader == me && queue[id].phase == stage)

proctype advance_queue(byte me, id) {
end:
  do
  :: d_step {
       IS_AT(PASSING) && IS_FLUSHED(id) ->
       queue[id].phase = PASSED;
       send_marker(queue[id].next_reader, ADOPT, id)
     }
#if REHOMES > 0
  :: d_step {
       IS_AT(DRAINING) && queue[id].left_to_drain == 0 ->
       mark_gone(id);
       note_last_pushed(id, MUTATED(DRAIN_NO_RINGS), MUTATED(DRAIN_NO_TX));
       queue[id].phase = FLUSHING
     }
  :: d_step {
       IS_AT(FLUSHING) && IS_FLUSHED(id) ->
       queue[id].phase = READING;
       reports_due--
     }
  :: d_step {
       IS_AT(RELEASING) && len(bucket_hold[id]) > 0 ->
       bucket_hold[id]?packet;
       steer(id)
     }
  :: d_step {
       IS_AT(RELEASING) && len(bucket_hold[id]) == 0 ->
       queue[id].phase = READING;
       queue[id].arriving = 0;
       reports_due--
     }
#endif
  od
}
