#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "workers/base/reservation.h"
#include "workers/net/address_numbers.h"
#include "workers/nf/types.h"

namespace flowshift {

// Which shard has each outside port of a NAT, so that any core can steer a reply to it. A shard
// takes a port with one atomic step, and then only that shard's owner changes the entry.
//
// A protocol without ports has an entry for each remote address instead, found by a hash.
class PortOwners {
 public:
  // An outside address by its number, and a port or a remote address there.
  using Entry = std::uint32_t;

  enum class Taken : std::uint8_t { kFirstUse, kFurtherUse, kByOtherShard };

  explicit PortOwners(AddressNumbers addresses)
      : addresses_(std::move(addresses)),
        entries_((addresses_.size() + 1) * kPerAddress * sizeof(Word)) {}

  static Entry entry_for(std::uint64_t address, Be16 port, Be32 remote) {
    const std::uint32_t column =
        port != Be16{0} ? port.value() : kPorts + (remote.value() * 0x9e37'79b1U >> 16U);
    return static_cast<Entry>(address * kPerAddress + column);
  }

  const AddressNumbers& addresses() const { return addresses_; }

  // Any core.
  std::optional<ShardId> owner_of(Endpoint4 outside, Be32 remote) const {
    const auto address = addresses_.number_of(outside.address);
    if (!address) return std::nullopt;
    const unsigned word = at(entry_for(*address, outside.port, remote)).load();
    return word == 0 ? std::nullopt : std::optional<ShardId>(word / kUseCounts);
  }
  void prefetch(Entry entry) const { __builtin_prefetch(&at(entry)); }

  // For the owner of `shard`. Each successful take() needs its own give_back().
  Taken take(Entry entry, ShardId shard) {
    std::uint16_t word = at(entry).load();
    if (word == 0 && at(entry).compare_exchange_strong(word, shard * kUseCounts + 1))
      return Taken::kFirstUse;
    if (word / kUseCounts != shard || word % kUseCounts == kUseCounts - 1)
      return Taken::kByOtherShard;
    at(entry).store(word + 1, std::memory_order_release);
    return Taken::kFurtherUse;
  }
  // True if that was its last use.
  bool give_back(Entry entry) {
    const std::uint16_t word = at(entry).load();
    const bool is_last = word % kUseCounts == 1;
    at(entry).store(is_last ? 0 : word - 1, std::memory_order_release);
    return is_last;
  }

  // Until some shard has taken a port that Steering::port_term() gives to another, no core needs
  // to look here.
  bool has_borrowed_ports() const { return has_borrowed_ports_.load(); }
  void note_borrowing() {
    if (!has_borrowed_ports()) has_borrowed_ports_.store(true);
  }

 private:
  // A shard's number, and then how many mappings use the port. It is 0 while the port is free.
  using Word = std::atomic<std::uint16_t>;

  static constexpr unsigned kUseCounts = 16;
  static_assert(kMaxShards * kUseCounts <= 1U << 16U);
  static constexpr std::uint32_t kPorts = 1U << 16U;
  static constexpr std::uint32_t kPerAddress = 2 * kPorts;

  Word& at(Entry entry) const { return entries_.data<Word>()[entry]; }

  AddressNumbers addresses_;
  Reservation entries_;
  std::atomic<bool> has_borrowed_ports_{false};
};

}  // namespace flowshift
