#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "workers/engine/chain/filter.h"
#include "workers/engine/chain/function.h"

namespace flowshift {

// Functions that a packet runs through to completion, and where each keeps its state in a Flow.
class Chain {
 public:
  // Throws ConfigError.
  Chain(const ChainConfig& config, const ConfigPath& path, Catalogue& catalogue,
        Steering& steering);

  const std::string& name() const { return name_; }
  bool matches(const Packet& packet) const { return filter_.matches(packet); }
  std::size_t flow_size() const { return flow_size_; }
  Nanos shortest_timeout() const { return declarations_.shortest_timeout; }
  // "chain/function", with "#2" and so on after a repeated function.
  std::vector<std::string> function_names() const;

  // Takes packets that all go one way, a function at a time. Those that are not forwarded go to
  // `drop`, and the rest close up. Returns how many those are.
  template <typename Drop>
  std::size_t process(std::span<Packet*> packets, Context& context, Drop drop) const {
    const bool forward = packets.front()->direction == Direction::kForward;
    for (const Step& step : forward ? forward_ : reply_) {
      for (std::size_t done = 0; done < packets.size();) {
        const Progress progress =
            step.function->process(packets.subspan(done), step.offset, context);
        done += progress.forwarded;
        if (done == packets.size()) break;
        drop(*packets[done], progress.next);
        std::shift_left(packets.begin() + static_cast<std::ptrdiff_t>(done), packets.end(), 1);
        packets = packets.first(packets.size() - 1);
      }
    }
    return packets.size();
  }

  // For the shard's owner.
  Verdict open(Opening& opening, Flow& flow) const;
  void close(ShardId shard, Flow& flow, Context& context) const;
  std::map<std::string, Fields> describe(Flow& flow) const;

 private:
  struct Step {
    Function* function;
    std::size_t offset;
  };

  struct Named {
    std::string name;
    std::unique_ptr<Function> function;
  };

  void add(const FunctionConfig& config, const ConfigPath& path, Catalogue& catalogue,
           const Steering& steering);
  void lay_out_state();
  void choose_shard_key(const ChainConfig& config, const ConfigPath& path,
                        Steering& steering) const;

  std::vector<Step> forward_;
  std::vector<Step> reply_;
  std::string name_;
  Filter filter_;
  std::vector<Named> functions_;
  Declarations declarations_;
  std::size_t flow_size_ = 0;
};

}  // namespace flowshift
