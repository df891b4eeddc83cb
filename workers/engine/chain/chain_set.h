#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "workers/engine/chain/chain.h"

namespace flowshift {

// A configuration's chains and classes, built and checked. Building one reserves no packet or flow
// memory, so it is also the offline validator.
class ChainSet {
 public:
  // Throws ConfigError.
  explicit ChainSet(const Config& config);
  ChainSet(const ChainSet&) = delete;
  ChainSet& operator=(const ChainSet&) = delete;

  const Chain& operator[](std::size_t chain) const { return chains_[chain]; }
  std::size_t size() const { return chains_.size(); }

  // By "chain/function". Throws std::invalid_argument.
  const Function& function(const std::string& name) const;

  // These two look at a flow's first packet.
  std::optional<ChainId> chain_for(const Packet& packet) const;
  bool has_priority(const Packet& packet) const { return priority_ && priority_->matches(packet); }

  const Steering& steering() const { return declared_.steering; }
  const Catalogue& catalogue() const { return declared_.catalogue; }
  const std::vector<std::unique_ptr<LogStream>>& logs() const { return declared_.logs; }
  const std::vector<ConfigProblem>& warnings() const { return declared_.warnings; }
  // Over all chains.
  bool follows_connections() const { return declared_.follows_connections; }
  bool reads_files() const { return declared_.reads_files; }
  std::size_t flow_size() const { return flow_size_; }
  Nanos shortest_timeout() const { return declared_.shortest_timeout; }

 private:
  Declarations declared_;
  std::vector<Chain> chains_;
  std::optional<Filter> priority_;
  std::size_t flow_size_ = 0;
};

}  // namespace flowshift
