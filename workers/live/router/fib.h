#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/prefetch.h"
#include "workers/base/reservation.h"

namespace flowshift {

// Longest-prefix match for one version of IP, with one writer and readers that never wait.
//
// As in DPDK's DIR-24-8, an address's first 24 bits index one array, and each further byte a node
// of 256 entries. rte_fib itself needs DPDK's runtime, which a worker on kernel ports does not
// start. Addresses are in network order.
class Fib {
 public:
  // Below 2^23. No route has the value 0.
  using Value = std::uint32_t;

  struct Match {
    unsigned length;
    Value value;
  };

  Value find(const std::uint8_t* address) const {
    std::uint32_t entry = root_entry(address).load(std::memory_order_acquire);
    for (address += kRootBytes; (entry & kIsNode) != 0; ++address) {
      entry = node(entry)[*address].load(std::memory_order_acquire);
    }
    // The default route is kept apart, so that it touches no memory.
    const Value fallback = default_.load(std::memory_order_acquire);
    return entry != 0 ? entry & kValueMask : fallback;
  }
  void prefetch(const std::uint8_t* address) const { prefetch_for_later(&root_entry(address)); }

  // Gives `match` to every address of the prefix that has no longer one. That is the prefix's own
  // length and value to add or change it, and those of the next shorter prefix to remove it. Throws
  // std::length_error if there is no room.
  void write(const std::uint8_t* prefix, unsigned length, Match match);
  bool has_retired_nodes() const { return !retired_.empty(); }
  // Once no reader can be in a node that has been removed.
  void reuse_retired_nodes();

 private:
  // The number of a node, or else a prefix's length and value.
  using Entry = std::atomic<std::uint32_t>;

  static constexpr unsigned kValueBits = 23;
  static constexpr std::uint32_t kValueMask = (1U << kValueBits) - 1;
  static constexpr std::uint32_t kIsNode = 1U << 31U;
  static constexpr unsigned kRootBytes = 3;
  static constexpr std::size_t kNodeEntries = 256;
  static constexpr std::size_t kMostNodes = 2'000'000;

  Entry& root_entry(const std::uint8_t* address) const {
    return root_
        .data<Entry>()[unsigned{address[0]} << 16U | unsigned{address[1]} << 8U | address[2]];
  }
  Entry* node(std::uint32_t entry) const {
    return nodes_.data<Entry>() + (entry & kValueMask) * kNodeEntries;
  }

  void write_below(Entry& entry, const std::uint8_t* prefix, unsigned bits_used, unsigned length,
                   std::uint32_t leaf);
  void overwrite(Entry& entry, unsigned length, std::uint32_t leaf);
  void split(Entry& entry);
  void merge_if_uniform(Entry& entry, unsigned bits_used);

  Reservation root_{sizeof(Entry) << 8 * kRootBytes, Reservation::Pages::kHugeIfAvailable};
  Reservation nodes_{kMostNodes * kNodeEntries * sizeof(Entry)};
  std::atomic<Value> default_{0};

  std::uint32_t nodes_ever_used_ = 0;
  std::vector<std::uint32_t> free_;
  std::vector<std::uint32_t> retired_;
};

}  // namespace flowshift
