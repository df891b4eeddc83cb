#include "workers/live/router/fib.h"

#include <algorithm>
#include <span>
#include <stdexcept>

namespace flowshift {

void Fib::write(const std::uint8_t* prefix, unsigned length, Match match) {
  if (length == 0) {
    default_.store(match.value, std::memory_order_release);
    return;
  }
  const std::uint32_t leaf = match.length == 0 ? 0 : match.length << kValueBits | match.value;
  write_below(root_entry(prefix), prefix, 8 * kRootBytes, length, leaf);
}

// `entry` is the prefix's first at the level that ends after `bits_used`.
// NOLINTNEXTLINE(misc-no-recursion): once for each byte of an address.
void Fib::write_below(Entry& entry, const std::uint8_t* prefix, unsigned bits_used, unsigned length,
                      std::uint32_t leaf) {
  if (length <= bits_used) {
    for (Entry& each : std::span(&entry, std::size_t{1} << (bits_used - length)))
      overwrite(each, length, leaf);
    return;
  }
  if ((entry & kIsNode) == 0) split(entry);
  write_below(node(entry)[prefix[bits_used / 8]], prefix, bits_used + 8, length, leaf);
  if (leaf >> kValueBits < length) merge_if_uniform(entry, bits_used);
}

// NOLINTNEXTLINE(misc-no-recursion): once for each byte of an address.
void Fib::overwrite(Entry& entry, unsigned length, std::uint32_t leaf) {
  const std::uint32_t old = entry.load(std::memory_order_relaxed);
  if ((old & kIsNode) != 0) {
    for (Entry& each : std::span(node(old), kNodeEntries)) overwrite(each, length, leaf);
  } else if (old >> kValueBits <= length) {
    entry.store(leaf, std::memory_order_release);
  }
}

void Fib::split(Entry& entry) {
  if (free_.empty()) {
    if (nodes_ever_used_ == kMostNodes) throw std::length_error("the forwarding table is full");
    free_.push_back(nodes_ever_used_++);
  }
  const std::uint32_t fresh = kIsNode | free_.back();
  free_.pop_back();
  const std::uint32_t leaf = entry;
  for (Entry& each : std::span(node(fresh), kNodeEntries))
    each.store(leaf, std::memory_order_relaxed);
  entry.store(fresh, std::memory_order_release);
}

// Entries from prefixes that end above the node are all the same.
void Fib::merge_if_uniform(Entry& entry, unsigned bits_used) {
  const std::uint32_t old = entry;
  const std::span entries(node(old), kNodeEntries);
  if (std::ranges::any_of(entries,
                          [&](const Entry& each) { return each >> kValueBits > bits_used; }))
    return;
  entry.store(entries.front(), std::memory_order_release);
  retired_.push_back(old & kValueMask);
}

void Fib::reuse_retired_nodes() {
  free_.insert(free_.end(), retired_.begin(), retired_.end());
  retired_.clear();
}

}  // namespace flowshift
