// The names of everything that cores count. Each core has one Counter per entry.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowshift {

enum class CounterId : std::uint16_t {};

// What becomes of a packet: kForward, or the reason for dropping it.
enum class Verdict : std::uint16_t {
  kForward,
  kMalformed,
  kNoChain,
  kFlowLimit,
  kRingFull,
  kClassQueueFull,
  kHoldFull,
  kTransmitFull,
  // Functions add their own; see Setup::drop_reason().
};

class Catalogue {
 public:
  struct Entry {
    std::string function;  // "chain/function", or empty for a drop reason.
    std::string name;
  };

  Catalogue() {
    for (const char* reason : {"", "malformed", "no_chain", "flow_limit", "ring_full",
                               "class_queue_full", "hold_full", "tx_queue_full"}) {
      add({}, reason);
    }
  }

  Verdict drop_reason(std::string_view name) { return Verdict{add({}, name)}; }
  CounterId counter(std::string_view function, std::string_view name) {
    return CounterId{add(function, name)};
  }

  // Indexed by CounterId and by Verdict. The first, for kForward, stands for nothing.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::uint16_t add(std::string_view function, std::string_view name) {
    std::size_t i = 0;
    while (i < entries_.size() && (entries_[i].function != function || entries_[i].name != name))
      ++i;
    if (i == entries_.size()) {
      entries_.push_back({.function = std::string(function), .name = std::string(name)});
    }
    return static_cast<std::uint16_t>(i);
  }

  std::vector<Entry> entries_;
};

}  // namespace flowshift
