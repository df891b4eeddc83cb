#pragma once

#include "workers/engine/burst_mask.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// A core's last step: it transmits or drops each packet, and counts it.
class Transmitter {
 public:
  Transmitter(SharedState& shared_state, CoreId self);

  // For packets whose chain and class are set. Those that the port refuses are dropped.
  void transmit(Batch packets);
  // For a frame that takes no chain.
  void pass(Packet& packet);
  // For packets that another host will look up. They leave at once, even during a burst.
  void redirect(Batch packets);

  // The fast path has finished the packets in `ready`, and the rest of the burst has yet to run.
  // Until end_burst(), transmit() takes only packets of this burst, in order, and keeps them back.
  // So all leave in the order that they came in.
  void begin_burst(Batch burst, BurstMask ready);
  // Sends the packets up to the last that transmit() has taken.
  void flush_burst();
  void end_burst();

  // For a packet whose chain and class are set, and for any other.
  void drop(const Packet& packet, Verdict reason);
  void drop_unclassified(const Packet& packet, Verdict reason);

  // While true, it drops the regular packets that it is given; see LoadShedder.
  void send_only_priority(bool is_so) { sends_only_priority_ = is_so; }

  std::uint64_t transmitted() const { return stats_->packets_out.get(); }

 private:
  void send(Batch packets);
  void send_all(Batch packets);
  void send_priority(Batch packets);
  void record_departures(const TxBatch& sent);
  void discard(const Packet& packet, Verdict reason);

  const SharedState* shared_state_;
  CoreId self_;
  Io* io_;
  CoreStats* stats_;

  bool sends_only_priority_ = false;
  Batch burst_;
  BurstMask ready_ = 0;
  std::size_t passed_ = 0;  // Of the burst's packets. No later transmit() takes one of these.
};

}  // namespace flowshift
