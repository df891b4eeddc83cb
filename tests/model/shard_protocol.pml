/* ShardProtocol: one core's part in a hand-off. */

/* Step 4. */
inline grant(shard_id) {
  if
  :: MOVES_SHARD(shard_id) ->
     SHARD_STATE(shard_id).phase = ELSEWHERE;
     table_at[shard_id] = NOBODY;
     send_marker(handoff[shard_id].to, GRANT, shard_id)
  :: else -> take_over(shard_id)
  fi
}

inline release_regular(shard_id) {
  if
  :: MOVES_SHARD(shard_id) -> send_marker(handoff[shard_id].to, RELEASE_REGULAR, shard_id)
  :: else -> SHARD_STATE(shard_id).may_release_regular = true
  fi
}

#define DUE(s, which) SHARD_STATE(s).acks_due[which]
#define GRANTS_EARLY (PARKED > 0 && !MUTATED(LATE_GRANT))

inline count_ack(shard_id, acked) {
  DUE(shard_id, acked)--;
  if
  :: DUE(shard_id, PRIORITY) == 0 && !MUTATED(NO_ACK) ->
     if
     :: (GRANTS_EARLY -> acked == PRIORITY : DUE(shard_id, REGULAR) == 0) -> grant(shard_id)
     :: else
     fi;
     if :: DUE(shard_id, REGULAR) == 0 -> release_regular(shard_id) :: else fi
  :: else
  fi
}

inline owe_ack(creditor, fenced) {
  SHARD_STATE(subject).owes_ack[fenced] = true;
  SHARD_STATE(subject).ack_to[fenced] = creditor;
  SHARD_STATE(subject).ack_behind[fenced] = (MUTATED(NO_TX_WAIT) -> 0 : len(tx[me]))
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
       if
       :: PARKED > 0 && !MUTATED(NO_PRIORITY_FENCE) ->
          DUE(subject, PRIORITY)++;
          send_by(PRIORITY, c, FENCE, subject)
       :: else
       fi;
       DUE(subject, REGULAR)++;
       if
       :: MUTATED(NO_OWN_FENCE) && c == me -> owe_ack(me, REGULAR)
       :: else -> send_by(REGULAR, c, FENCE, subject)
       fi
    :: else
    fi
  }
  if :: MUTATED(NO_ACK) || MUTATED(NO_PRIORITY_FENCE) -> grant(subject) :: else fi;
  if :: MUTATED(NO_ACK) -> release_regular(subject) :: else fi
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

#define OWES(which) (SHARD_STATE(id).owes_ack[which] && SHARD_STATE(id).ack_behind[which] == 0)

inline send_ack(owed, answer) {
  target = SHARD_STATE(id).ack_to[owed];
  SHARD_STATE(id).owes_ack[owed] = false;
  SHARD_STATE(id).ack_to[owed] = 0;
  if :: target == me -> count_ack(id, owed) :: else -> send_marker(target, answer, id) fi
}

#define IS_SORTED (PARKED == 0 || SHARD_STATE(id).phase == HOLDING_REGULAR)
#define MAY_RELEASE (SHARD_STATE(id).is_releasing && IS_SORTED)

/* The steps that wait for something other than a marker. */
proctype advance_shard(byte me, id) {
end:
  do
  :: d_step { OWES(PRIORITY) -> send_ack(PRIORITY, ACK) }
  :: d_step { OWES(REGULAR) -> send_ack(REGULAR, REGULAR_ACK) }
  /* The packets of a shard that has moved have yet to be looked up. */
  :: d_step {
       SHARD_STATE(id).is_releasing && len(URGENT(me, id)) > 0 ->
       URGENT(me, id)?packet;
       f = FLOW(packet);
       if :: SHARD_STATE(id).phase == HOLDING_ALL -> look_up() :: else fi;
       if :: HAS_PRIORITY(f) -> send_to_executor() :: else -> keep(HELD(me, id)) fi
     }
  :: d_step {
       SHARD_STATE(id).is_releasing && !IS_SORTED && len(URGENT(me, id)) == 0 ->
       SHARD_STATE(id).phase = HOLDING_REGULAR
     }
  /* At any moment: a release that has lost patience does not wait for room. */
  :: d_step {
       MAY_RELEASE && (SHARD_STATE(id).may_release_regular || MUTATED(EARLY_RELEASE)) &&
       len(HELD(me, id)) > 0 ->
       HELD(me, id)?packet;
       f = FLOW(packet);
       if :: SHARD_STATE(id).phase == HOLDING_ALL -> look_up() :: else fi;
       CHECK(ENTRY_ALIVE, flow[f].has_entry);
       send_to_executor()
     }
  :: d_step {
       MAY_RELEASE && SHARD_STATE(id).may_release_regular && len(HELD(me, id)) == 0 ->
       SHARD_STATE(id).is_releasing = false;
       SHARD_STATE(id).may_release_regular = false;
       SHARD_STATE(id).phase = OWNED;
       report_handoff_done(id)
     }
  od
}
