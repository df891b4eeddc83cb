#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workers/net/address.h"

namespace flowshift {

// Numbers the addresses of some IPv4 prefixes from 0, in ascending order.
class AddressNumbers {
 public:
  // The prefixes may overlap, and come in any order.
  explicit AddressNumbers(std::vector<Prefix4> prefixes, std::vector<Be32> except = {});

  std::uint64_t size() const { return size_; }

  Be32 address_at(std::uint64_t number) const {
    const Run& run = *std::prev(std::ranges::upper_bound(runs_, number, {}, &Run::first_number));
    return Be32{static_cast<std::uint32_t>(run.first_address + number - run.first_number)};
  }

  std::optional<std::uint64_t> number_of(Be32 address) const {
    const auto after = std::ranges::upper_bound(runs_, address.value(), {}, &Run::first_address);
    if (after == runs_.begin()) return std::nullopt;
    const Run& run = *std::prev(after);
    const std::uint64_t number = run.first_number + address.value() - run.first_address;
    if (number >= (after == runs_.end() ? size_ : after->first_number)) return std::nullopt;
    return number;
  }

 private:
  // Consecutive addresses, up to the next run's number.
  struct Run {
    std::uint64_t first_address;
    std::uint64_t first_number;
  };

  std::vector<Run> runs_;
  std::uint64_t size_ = 0;
};

}  // namespace flowshift
