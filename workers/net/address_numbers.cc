#include "workers/net/address_numbers.h"

#include <utility>

namespace flowshift {

AddressNumbers::AddressNumbers(std::vector<Prefix4> prefixes, std::vector<Be32> except) {
  std::ranges::sort(prefixes, {}, [](Prefix4 prefix) { return prefix.network.value(); });
  std::ranges::sort(except, {}, [](Be32 address) { return address.value(); });
  std::uint64_t next = 0;
  const auto add_until = [&](std::uint64_t end) {
    if (next >= end) return;
    runs_.push_back({.first_address = next, .first_number = size_});
    size_ += end - std::exchange(next, end);
  };
  auto hole = except.begin();
  for (const Prefix4& prefix : prefixes) {
    next = std::max<std::uint64_t>(next, prefix.network.value());
    const std::uint64_t end = prefix.network.value() + prefix.size();
    for (; hole != except.end() && hole->value() < end; ++hole) {
      add_until(hole->value());
      ++next;
    }
    add_until(end);
  }
}

}  // namespace flowshift
