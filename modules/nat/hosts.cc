#include "modules/nat/hosts.h"

namespace flowshift::nat {

Hosts::Hosts(const Config& config)
    : hasher_(config.seed),
      hosts_(config.max_flows * sizeof(Host)),
      memory_(config.max_flows, 0, FlowIndex::bytes_for(config.max_flows, config.shards)) {
  indexes_.reserve(config.shards);
  while (indexes_.size() < config.shards) indexes_.push_back({FlowIndex(memory_)});
}

Host* Hosts::find(ShardId shard, Be32 address, AddressSpace space) const {
  Host* found = nullptr;
  indexes_[shard].by_address.find(tag_of(address, space), [&](std::uint32_t number) {
    if (at(number).inside() == address && at(number).space == space) found = &at(number);
    return found != nullptr;
  });
  return found;
}

Host* Hosts::find_or_add(ShardId shard, Be32 address, AddressSpace space) {
  if (Host* known = find(shard, address, space)) return known;
  const auto number = memory_.take_flow();
  if (!number) return nullptr;
  if (!indexes_[shard].by_address.insert(tag_of(address, space), *number)) {
    memory_.give_back(*number);
    return nullptr;
  }
  Host& host = at(*number);
  host.address.set(address.value());
  host.space = space;
  host.number = *number;
  host.first_block = kNoBlock;
  return &host;
}

void Hosts::remove_if_unused(ShardId shard, const Host& host) {
  if (host.flows != 0) return;
  indexes_[shard].by_address.erase(tag_of(host.inside(), host.space), host.number);
  memory_.give_back(host.number);
}

std::vector<Hosts::Usage> Hosts::usage() const {
  std::vector<Usage> all;
  for (const Host& host : std::span(hosts_.data<Host>(), memory_.ever_used())) {
    if (const std::uint64_t mappings = host.mappings.get(); mappings != 0)
      all.push_back({.address = host.inside(), .mappings = mappings});
  }
  return all;
}

FlowIndex::Tag Hosts::tag_of(Be32 address, AddressSpace space) const {
  return FlowIndex::tag_of(hasher_(Tuple4{.source = address}, 0, space));
}

}  // namespace flowshift::nat
