/* ShardProtocol: one core's part in a hand-off. */

/* Step 4. */
inline grant(shard_id) {
  if
  :: MOVES_SHARD(shard_id) ->
     SHARD_STATE(shard_id).phase = ELSEWHERE;
     table_at[shard_id] = NOBODY;
     send_marker(handoff[shard_id].to, GRANT, shard_id)
  :: else -> release(shard_id)
  fi
}

inline count_ack(shard_id) {
  SHARD_STATE(shard_id).acks_due--;
  if :: SHARD_STATE(shard_id).acks_due == 0 && !MUTATED(NO_ACK) -> grant(shard_id) :: else fi
}

inline owe_ack(creditor) {
  SHARD_STATE(subject).owes_ack = true;
  SHARD_STATE(subject).ack_to = creditor;
  SHARD_STATE(subject).ack_behind = (MUTATED(NO_TX_WAIT) -> 0 : len(tx[me]))
}

/* Step 3. */
inline fence() {
  cores = BIT(me);
  for (f : 0 .. FLOWS - 1) {
    if :: SHARD_OF(f) == subject -> cores = cores | BIT(reroute[f].from) :: else fi
  }
  for (c : 0 .. CORES - 1) {
    if
    :: cores & BIT(c) ->
       SHARD_STATE(subject).acks_due++;
       if
       :: MUTATED(NO_OWN_FENCE) && c == me -> owe_ack(me)
       :: else -> send_marker(c, FENCE, subject)
       fi
    :: else
    fi
  }
  if :: MUTATED(NO_ACK) -> grant(subject) :: else fi
}

inline count_mark() {
  SHARD_STATE(subject).marks_received++;
  if
  :: SHARD_STATE(subject).marks_received == (MUTATED(NO_MARK) -> 1 : handoff[subject].reader_count) ->
     fence()
  :: else
  fi;
  if
  :: SHARD_STATE(subject).marks_received == handoff[subject].reader_count ->
     SHARD_STATE(subject).marks_received = 0
  :: else
  fi
}

/* Step 2. */
inline switch_and_mark() {
  for (q : 0 .. QUEUES - 1) {
    if :: READS(q) -> queue[q].owner[subject] = handoff[subject].to :: else fi
  }
  if
  :: handoff[subject].from == me -> count_mark()
  :: else -> send_marker(handoff[subject].from, MARK, subject)
  fi
}

/* Step 1. */
inline begin() {
  if
  :: MOVES_SHARD(subject) ->
     SHARD_STATE(subject).phase = HOLDING_ALL;
     for (reader_id : 0 .. CORES - 1) {
       if
       :: (handoff[subject].readers & BIT(reader_id)) == 0
       :: else ->
          if
          :: reader_id == me -> switch_and_mark()
          :: else -> send_marker(reader_id, SWITCH, subject)
          fi
       fi
     }
  :: else -> SHARD_STATE(subject).phase = HOLDING_REROUTED; fence()
  fi
}

/* The steps that wait for something other than a marker. */
proctype advance_shard(byte me, id) {
end:
  do
  :: d_step {
       SHARD_STATE(id).owes_ack && SHARD_STATE(id).ack_behind == 0 ->
       target = SHARD_STATE(id).ack_to;
       SHARD_STATE(id).owes_ack = false;
       SHARD_STATE(id).ack_to = 0;
       if :: target == me -> count_ack(id) :: else -> send_marker(target, ACK, id) fi
     }
  /* At any moment: a release that has lost patience does not wait for room. */
  :: d_step {
       SHARD_STATE(id).is_releasing && len(HELD(me, id)) > 0 ->
       HELD(me, id)?packet;
       look_up();
       send_to_executor()
     }
  :: d_step {
       SHARD_STATE(id).is_releasing && len(HELD(me, id)) == 0 ->
       SHARD_STATE(id).is_releasing = false;
       SHARD_STATE(id).phase = OWNED;
       report_handoff_done(id)
     }
  od
}
