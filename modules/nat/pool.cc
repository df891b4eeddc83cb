#include "modules/nat/pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace flowshift::nat {
namespace {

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

Pool::Pool(Setup& setup, const PrefixSet& addresses, std::vector<Be32> reserved)
    : services_(&setup.steering().services()),
      prefers_upper_(setup.config().prefers_upper_ports),
      addresses_(addresses.ipv4, std::move(reserved)),
      ports_by_term_(setup.steering().shards()) {
  const auto ports = setup.arguments().optional("ports");
  const auto [first, last] = ports ? port_range(*ports) : std::pair(1024U, 65535U);
  first_port_ = first;
  port_count_ = last - first + 1;
  setup.uses_ports_from(first);
  for (unsigned number = first; number <= last; ++number) {
    const Be16 port{static_cast<std::uint16_t>(number)};
    ports_by_term_[setup.steering().port_term(port)].push_back(port);
  }
  const auto pooling = setup.arguments().optional("pooling");
  const bool spills = pooling && pooling->choice({"paired", "spill"}) == 1;
  addresses_tried_ = std::min<std::uint64_t>(addresses_.size(), spills ? kMaxAddressesTried : 1);
}

void Pool::require_ports_for_each_shard(const Argument& arguments) const {
  const auto ports = arguments.optional("ports");
  if (ports && std::ranges::any_of(ports_by_term_, &std::vector<Be16>::empty)) {
    ports->refuse(fmt::format(
        "ports are divided among the {0} shards, and some shard would get none; give at least {1} "
        "ports, lower worker.shards, or set 'mapping: endpoint_independent'",
        ports_by_term_.size(), 2 * ports_by_term_.size()));
  }
}

}  // namespace flowshift::nat
