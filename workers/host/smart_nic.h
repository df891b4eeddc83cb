// What the agent needs of a NIC that looks flows up; the back ends are in smartnic/.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "workers/host/port_config.h"
#include "workers/nf/delegation.h"

namespace flowshift {

// One direction of a TCP or UDP flow. It has no padding, so its bytes can be hashed.
struct NicKey {
  Tuple4 tuple;
  std::uint32_t protocol;

  friend bool operator==(const NicKey&, const NicKey&) = default;
};

// What a routed hop does to a flow's packets. On a wire they only leave by their port's partner.
struct Hop {
  std::uint8_t entry = 0;
  std::uint8_t exit = 0;
  std::array<std::uint8_t, 6> next{};  // The neighbour's Ethernet address.

  friend bool operator==(const Hop&, const Hop&) = default;
};

// How the NIC forwards packets, for those that Delegation describes.
struct NicAction {
  Tuple4 rewritten;
  Hop hop;
  std::uint32_t counter;  // Below twice the table's size.
  ChainId chain;
  bool priority;

  friend bool operator==(const NicAction&, const NicAction&) = default;
};

struct NicRule {
  NicKey key;
  std::uint32_t tag;  // For the packets that go to the cores.
  std::optional<NicAction> action;

  friend bool operator==(const NicRule&, const NicRule&) = default;
};

// One thread at a time calls it.
class SmartNic {
 public:
  virtual ~SmartNic() = default;

  virtual std::string_view backend() const = 0;
  // Why it can take no rule with an action, for the operator. Empty if it can. It is asked often.
  virtual std::string obstacle_to_running() const { return {}; }
  virtual bool can_make(const Hop& /*hop*/) const { return true; }
  // From the thread that probes the ports. Packets for a dead port should go to the cores, which
  // count them.
  virtual void on_link_change(PortId /*port*/, bool /*is_up*/) {}

  // A write replaces the key's rule at once. One that fails changes nothing.
  virtual std::error_code write(const NicRule& rule) = 0;
  virtual std::error_code erase(const NicKey& key) = 0;
  // Counters only ever grow. Nothing if the NIC does not answer.
  virtual std::optional<NicCount> read(std::uint32_t counter) = 0;
};

}  // namespace flowshift
