// The names of everything that cores count. Each core has one Counter per entry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace flowshift {

enum class CounterId : std::uint32_t {};

// What becomes of a packet: kForward, or the reason for dropping it.
enum class Verdict : std::uint32_t {
  kForward,
  kMalformed,
  kNoChain,
  kFlowLimit,
  kRingFull,
  kClassQueueFull,
  kHoldFull,
  kTransmitFull,
  kReceiveFull,
  kShed,
  kSpoofedSource,
  // Functions add their own; see Setup::drop_reason().
  kFirstOfFunctions,
};

// A drop reason that only a cluster has: this host does not know which host has the packet's shard.
constexpr const char* kNoOwner = "no_owner";

class CounterRegistry {
 public:
  struct Entry {
    std::string function;  // "chain/function", or empty for a drop reason.
    std::string name;
    bool is_sparse;            // Left out of reports while it is zero.
    std::size_t reason_index;  // For a drop reason: its place in reasons().
  };

  CounterRegistry() {
    for (const char* reason :
         {"", "malformed", "no_chain", "flow_limit", "ring_full", "class_queue_full", "hold_full",
          "tx_queue_full", "rx_queue_full", "regular_shed", "spoofed_source"}) {
      drop_reason(reason);
    }
  }

  Verdict drop_reason(std::string_view name) { return Verdict{add({}, name, false)}; }
  CounterId counter(std::string_view function, std::string_view name) {
    return CounterId{add(function, name, false)};
  }
  CounterId sparse_counter(std::string_view function, std::string_view name) {
    return CounterId{add(function, name, true)};
  }

  std::optional<std::uint32_t> find(const std::string& function, const std::string& name) const {
    const auto found = numbers_.find({function, name});
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }

  // Indexed by CounterId and by Verdict. The first entry is a placeholder for kForward.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<std::string>& reasons() const { return reasons_; }

 private:
  std::uint32_t add(std::string_view function, std::string_view name, bool is_sparse) {
    Entry entry{.function = std::string(function),
                .name = std::string(name),
                .is_sparse = is_sparse,
                .reason_index = reasons_.size()};
    const auto [place, is_new] =
        numbers_.try_emplace({entry.function, entry.name}, entries_.size());
    if (is_new && function.empty()) reasons_.push_back(entry.name);
    if (is_new) entries_.push_back(std::move(entry));
    return place->second;
  }

  std::vector<Entry> entries_;
  std::vector<std::string> reasons_;
  std::map<std::pair<std::string, std::string>, std::uint32_t> numbers_;
};

}  // namespace flowshift
