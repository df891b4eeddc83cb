#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "workers/chain/address_spaces.h"
#include "workers/chain/chain.h"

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

  bool has_cacheable_chain() const { return std::ranges::any_of(chains_, &Chain::is_cacheable); }

  // By "chain/function". Throws std::invalid_argument.
  const Function& function(const std::string& name) const;
  std::vector<Gauge> gauges() const;

  // Hands a change to the function "chain/function", which may be running. One thread at a time may
  // call it. Throws std::invalid_argument, or a ConfigError whose path begins with `name`.
  void adjust(const std::string& name, const std::string& change_json) const;
  // How many adjustments there have been. A core that sees this number also sees their effects.
  std::uint32_t adjustments() const {
    return declared_.adjustments.load(std::memory_order_acquire);
  }

  // Takes over from `former`, while no core runs. That invalidates the actions cached for `former`.
  void succeed(const ChainSet& former) const;
  const std::vector<std::string>& resuming_all_first() const {
    return declared_.resuming_all_first;
  }

  struct Class {
    ChainId chain;  // size() if none takes the flow.
    bool priority;
  };
  // Classifies a flow by its first packet.
  Class class_of(const Packet& packet) const;
  // Guesses the class from any packet of the flow, as received. It need not have been parsed.
  Class likely_class_of(Packet packet) const;
  // For a flow whose address space is unknown: whether its chain would have taken it on the port
  // and under the tags of this packet, which goes in `direction`.
  bool could_have_begun_on_link_of(const Packet& packet, const Flow& flow,
                                   Direction direction) const;

  const AddressSpaces& spaces() const { return spaces_; }
  const PortSides& sides() const { return declared_.sides; }
  const PrefixSet& translated_addresses() const { return declared_.translated; }
  std::uint16_t lowest_translated_port() const { return declared_.lowest_translated_port; }
  const Steering& steering() const { return declared_.steering; }
  const CounterRegistry& counter_registry() const { return declared_.counter_registry; }
  const std::vector<std::unique_ptr<LogStream>>& logs() const { return declared_.logs; }
  const std::vector<ConfigProblem>& warnings() const { return declared_.warnings; }
  const std::vector<std::string>& counting_at_shutdown() const {
    return declared_.counting_at_shutdown;
  }
  // Over all chains.
  bool follows_connections() const { return declared_.follows_connections; }
  bool reads_files() const { return declared_.reads_files; }
  Nanos warm_up() const { return declared_.warm_up; }
  std::size_t flow_size() const { return flow_size_; }
  Nanos shortest_timeout() const { return declared_.shortest_timeout; }
  // How often every flow is asked whether it has been idle for too long.
  Nanos sweep_period() const {
    return std::clamp(shortest_timeout() / 4, kMillisecond, 15 * kSecond);
  }

 private:
  AddressSpaces spaces_;
  mutable Declarations declared_;
  std::vector<Chain> chains_;
  std::optional<Filter> priority_;
  std::size_t flow_size_ = 0;
};

}  // namespace flowshift
