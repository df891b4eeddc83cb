#pragma once

#include <rte_mbuf.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/live/mailbox.h"
#include "workers/nf/types.h"

namespace flowshift {

// Lets all cores send on a device's first transmit queue, in one order. They post their packets,
// and whichever finds nobody at the queue passes them on; none waits.
class SharedSender {
 public:
  explicit SharedSender(std::uint16_t device) : device_(device) {}
  SharedSender(const SharedSender&) = delete;
  SharedSender& operator=(const SharedSender&) = delete;
  ~SharedSender();

  // Takes the first of them, and returns how many.
  std::size_t send(std::span<rte_mbuf*> mbufs);
  // Call it often: the device may have been full, or its last user just leaving.
  void flush();

 private:
  static constexpr std::size_t kCapacity = 1024;

  std::uint16_t device_;
  Mailbox<rte_mbuf*, kCapacity> posted_;
  std::atomic<bool> is_in_use_{false};
  std::array<rte_mbuf*, kBatch> next_{};  // Taken from the mailbox, and not yet by the device.
  std::size_t next_count_ = 0;
};

}  // namespace flowshift
