/* Core: commands, rings and the flow ager. */

proctype read_commands(byte me) {
end:
  do
  :: d_step {
       len(commands[me]) > 0 ->
       commands[me]?message, subject;
       if
       :: message == BEGIN -> begin()
       :: message == PASS_QUEUE -> pass()
       :: message == ARM -> arm()
       :: message == DRAIN -> drain()
       :: message == RELEASE -> queue[subject].phase = RELEASING
       fi
     }
  od
}

/* Ring::finish(), as those who watch `done` see it. */
inline finish_slot() {
  for (f : 0 .. FLOWS - 1) {
    if
    :: flow[f].position_ring == RING_ID(sender, me, kind) -> count_down(flow[f].position_behind)
    :: else
    fi;
    if :: flow[f].position_behind == 0 -> flow[f].position_ring = 0 :: else fi
  }
  for (q : 0 .. QUEUES - 1) {
    if
    :: queue[q].reader == sender && sender != me && kind == PRIORITY ->
       count_down(queue[q].behind[me])
    :: else
    fi
  }
}

proctype read_ring(byte sender, me, kind) {
end:
  do
  :: d_step {
       len(RING(sender, me, kind)) > 0 && !(BACKLOG && kind == REGULAR) ->
       RING(sender, me, kind)?message, subject;
       packet = subject;
       finish_slot();
       if
       :: message == ADMIT -> admit()
       :: message == EXECUTE -> run_from_ring()
       :: message == SWITCH -> switch_and_mark()
       :: message == MARK -> count_mark()
       :: message == FENCE -> owe_ack(sender, kind)
       :: message == ACK -> count_ack(subject, PRIORITY)
       :: message == REGULAR_ACK -> count_ack(subject, REGULAR)
       :: message == GRANT ->
          CHECK(EXCLUSIVE_TABLE, table_at[subject] == NOBODY);
          table_at[subject] = me;
          take_over(subject)
       :: message == RELEASE_REGULAR -> SHARD_STATE(subject).may_release_regular = true
       :: message == ADOPT -> adopt()
       fi
     }
  od
}

/* Any entry may have been idle for long enough. */

#define SWEEPS(c, s) \
  (core[c].shard[s].phase == OWNED || (MUTATED(SWEEP_HOLDING) && IS_HOLDING(c, s)))

proctype sweep(byte me, id) {
end:
  do
  :: d_step {
       SWEEPS(me, SHARD_OF(id)) && flow[id].has_entry &&
       (flow[id].position_behind == 0 || MUTATED(EARLY_FREE)) ->
       CHECK(EXCLUSIVE_TABLE, table_at[SHARD_OF(id)] == me);
       flow[id].has_entry = false
     }
  od
}
