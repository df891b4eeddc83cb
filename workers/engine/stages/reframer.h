#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/engine/handoff/hold_buffer.h"
#include "workers/engine/slow_path/lookup.h"
#include "workers/nf/config.h"
#include "workers/nf/flow.h"

namespace flowshift {

// Keeps an owner's regular packets back for a moment, so that each flow's go through the chain in a
// run, after one lookup (Ghasemirahni et al., NSDI 2022). A run has both directions, in order.
class Reframer {
 public:
  // Takes at most kBatch packets that have been looked up.
  class Outlet {
   public:
    virtual void send_on(Batch packets) = 0;

   protected:
    ~Outlet() = default;
  };

  Reframer(const ReframerConfig& config, Lookup& lookup, Outlet& outlet);

  // At most kBatch packets that have yet to be looked up. Priority ones go straight on.
  void take(Batch packets, Nanos now);
  // Sends on the runs whose deadline has come, or all by default. Returns how many packets.
  std::size_t flush(Nanos now = kNever);

  Nanos next_deadline() const { return oldest_ == next_ ? kNever : run(oldest_).deadline; }
  bool has_packets_of(const Flow& flow) const { return run_of(flow) != 0; }

 private:
  struct Run {
    Flow* flow = nullptr;  // Null once it has been sent on.
    HoldBuffer::Queue packets;
    Nanos deadline = 0;
    std::uint64_t next_in_bucket = 0;
  };

  // What the lookup made of a tuple. It holds for as long as the run that the packet joined.
  struct Memo {
    Tuple4 tuple;
    std::uint8_t protocol;
    std::uint8_t port;
    Direction direction;
    std::uint64_t run = 0;
  };

  Run& run(std::uint64_t number) { return runs_[number & (runs_.size() - 1)]; }
  const Run& run(std::uint64_t number) const { return runs_[number & (runs_.size() - 1)]; }

  std::size_t bucket_of(const Flow& flow) const { return flow.id & (buckets_.size() - 1); }
  std::uint64_t run_of(const Flow& flow) const;
  Memo* memo_for(const Packet& packet);
  bool recall(const Memo& memo, Packet& packet) const;
  std::uint64_t keep(const Packet& packet, Nanos now);
  void close(Run& ending);
  void close_runs_like(const Flow& flow);
  void send_ready();

  ReframerConfig config_;
  Lookup* lookup_;
  Outlet* outlet_;
  HoldBuffer buffer_;
  std::size_t kept_ = 0;
  // Runs are numbered as they open, which is also the order of their deadlines. None has number 0.
  std::vector<Run> runs_;
  std::uint64_t oldest_ = 1;
  std::uint64_t next_ = 1;
  std::vector<std::uint64_t> buckets_;  // Lists of the open runs, by their flow's id.
  std::vector<Memo> memos_;             // By hash. A clash only costs a lookup.
  std::size_t ready_count_ = 0;
  std::array<Packet, kBatch> ready_;
};

}  // namespace flowshift
