/* The port: arrivals, the RETA, and the wire. */

inline arrive(n) {
  arrivals++;
  history[id].arrived++;
  rx[n]!PACKET(id, history[id].arrived);
  /* At other times, a packet that is slow to appear is the same as one that arrives later. */
  if :: rehome == WRITING || in_transit[n] > 0 -> in_transit[n]++; packets_in_transit++ :: else fi
}

#define MAY_ARRIVE (arrivals < PACKETS && (!LOSSLESS || arrivals - departed < ROOM))

proctype traffic(byte id) {
  byte choice;
end:
  do
  :: d_step { MAY_ARRIVE && NIC != RANDOM -> arrive(bucket[BUCKET_OF(id)].entry) }
  :: atomic {
       MAY_ARRIVE && NIC == RANDOM ->
       select (choice : 0 .. QUEUES - 1);
       arrive(choice);
       choice = 0
     }
  od
}

#if REHOMES > 0

proctype deliver(byte id) {
end:
  do
  :: d_step { in_transit[id] > 0 -> in_transit[id]--; packets_in_transit-- }
  od
}

/* Each entry changes at a moment of its own, or the write fails for it. */
proctype write_entry(byte id) {
end:
  do
  :: d_step {
       bucket[id].unwritten != NOBODY ->
       bucket[id].entry = bucket[id].unwritten;
       bucket[id].unwritten = NOBODY
     }
  :: d_step { bucket[id].unwritten != NOBODY -> bucket[id].unwritten = NOBODY }
  od
}

#endif

proctype wire(byte me) {
end:
  do
  :: d_step {
       len(tx[me]) > 0 ->
       tx[me]?packet;
       check_order(IN_WIRE_ORDER, history[FLOW(packet)].last_on_wire);
       for (s : 0 .. SHARDS - 1) {
         count_down(SHARD_STATE(s).ack_behind[REGULAR]);
         count_down(SHARD_STATE(s).ack_behind[PRIORITY])
       }
       for (q : 0 .. QUEUES - 1) {
         if :: queue[q].reader == me -> count_down(queue[q].behind[me]) :: else fi
       }
       departed++
     }
  od
}
