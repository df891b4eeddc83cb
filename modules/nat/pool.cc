#include "modules/nat/pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace flowshift {
namespace {

// A search is bounded, so that a full pool cannot stall a core.
constexpr std::size_t kMaxAttempts = 512;
constexpr std::size_t kAttemptsPerAddress = 128;

std::pair<unsigned, unsigned> port_range(const Argument& argument) {
  const std::string written = argument.text();
  std::string plain = written;
  std::erase(plain, ' ');
  const std::string_view text = plain;
  unsigned first = 0;
  auto parsed = std::from_chars(text.begin(), text.end(), first);
  unsigned last = first;
  if (parsed.ptr != text.end() && *parsed.ptr == '-') {
    parsed = std::from_chars(parsed.ptr + 1, text.end(), last);
  }
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || first == 0 || first > last ||
      last > 65535) {
    argument.refuse(fmt::format("'{}' is not a range of ports such as 1024-65535", written));
  }
  return {first, last};
}

}  // namespace

NatPool::NatPool(Setup& setup)
    : steering_(&setup.steering()), ports_by_term_(setup.steering().shards()) {
  const Argument addresses = setup.arguments().required("addresses");
  addresses_ = addresses.prefixes();
  if (!addresses_.ipv6.empty()) addresses.refuse("nat translates IPv4 only");
  for (const Prefix4& prefix : addresses_.ipv4) address_count_ += prefix.size();

  const auto ports = setup.arguments().optional("ports");
  const auto [first, last] = ports ? port_range(*ports) : std::pair(1024U, 65535U);
  for (unsigned number = first; number <= last; ++number) {
    const Be16 port{static_cast<std::uint16_t>(number)};
    ports_by_term_[steering_->port_term(port)].push_back(port);
  }
  if (ports && std::ranges::any_of(ports_by_term_, &std::vector<Be16>::empty)) {
    ports->refuse(fmt::format(
        "ports are divided among the {0} shards, and some shard would get none; give at least {1} "
        "ports, or lower worker.shards",
        ports_by_term_.size(), 2 * ports_by_term_.size()));
  }
}

Be32 NatPool::address_at(std::uint64_t index) const {
  auto prefix = addresses_.ipv4.begin();
  for (index %= address_count_; index >= prefix->size(); ++prefix) index -= prefix->size();
  return Be32{static_cast<std::uint32_t>(prefix->network.value() + index)};
}

// An inside host keeps to one outside address (RFC 4787, REQ-2) while that has ports to give.
std::optional<NatPool::Endpoint> NatPool::claim(Opening& opening, End inside_end,
                                                std::uint64_t draw) const {
  Tuple4 tuple = opening.tuple();
  Be32& address = inside_end == End::kSource ? tuple.source : tuple.destination;
  Be16& port = inside_end == End::kSource ? tuple.ports.source : tuple.ports.destination;
  const std::uint64_t paired = mix(address.value(), 0x9e3779b97f4a7c15) >> 16U;

  for (std::size_t turn = 0, attempts = 0; attempts < kMaxAttempts; ++turn) {
    address = address_at(paired + turn);
    port = Be16{0};
    const auto& ports = ports_by_term_[steering_->term_to_reach(opening.packet().shard, tuple)];
    const std::size_t tried = turn / address_count_ * kAttemptsPerAddress;
    if (tried >= ports.size()) break;
    for (std::size_t i = tried; i < std::min(ports.size(), tried + kAttemptsPerAddress); ++i) {
      port = ports[(draw + i) % ports.size()];
      if (opening.claim(tuple)) return Endpoint{.address = address, .port = port};
      ++attempts;
    }
  }
  return std::nullopt;
}

}  // namespace flowshift
