#include "modules/nat/port_blocks.h"

#include <fmt/core.h>

#include <utility>

namespace flowshift::nat {

std::unique_ptr<PortBlocks> PortBlocks::from(const Setup& setup, const Pool& pool,
                                             const PrefixSet& inside) {
  const Argument& arguments = setup.arguments();
  constexpr unsigned kUsualSize = 512;
  enum Allocation : std::uint8_t { kRandom, kBlocks, kDeterministic };
  const auto allocation = arguments.optional("port_allocation");
  const auto size = arguments.optional("block_size");
  const std::size_t kind =
      allocation ? allocation->choice({"random", "blocks", "deterministic"}) : std::size_t{kRandom};
  if (!allocation || kind == kRandom) {
    if (size) size->refuse("needs 'port_allocation: blocks' or 'port_allocation: deterministic'");
    return nullptr;
  }
  if (pool.addresses_tried() > 1)
    allocation->refuse(
        "cannot be used with 'pooling: spill', because an inside host's port blocks are all at one "
        "outside address");
  // A new mapping looks at each of its host's blocks, so those must be few.
  const unsigned least = kind == kBlocks ? std::min(16U, pool.port_count()) : 1;
  const std::uint64_t given = size ? size->integer(least, pool.port_count()) : 0;
  if (kind == kBlocks) {
    return std::make_unique<PortBlocks>(
        pool, size ? given : std::min(kUsualSize, pool.port_count()), std::nullopt);
  }

  if (setup.config().cluster)
    allocation->refuse(
        "cannot be 'deterministic' in a cluster, because there each outside address belongs to one "
        "shard; use 'blocks'");
  AddressNumbers hosts(inside.ipv4);
  const std::uint64_t addresses = std::max<std::uint64_t>(pool.addresses().size(), 1);
  const std::uint64_t largest = pool.port_count() / (round_up(hosts.size(), addresses) / addresses);
  if (largest < std::max<std::uint64_t>(given, 1)) {
    size.value_or(*allocation)
        .refuse(fmt::format("the {} inside addresses can have at most {} ports each; narrow "
                            "'inside', or add to 'addresses'",
                            hosts.size(), largest));
  }
  return std::make_unique<PortBlocks>(pool, size ? given : largest, std::move(hosts));
}

PortBlocks::PortBlocks(const Pool& pool, unsigned size, std::optional<AddressNumbers> hosts)
    : first_port_(pool.first_port()),
      size_(size),
      per_address_(pool.port_count() / size),
      hosts_(std::move(hosts)),
      blocks_((pool.addresses().size() + 1) * per_address_ * sizeof(Block)) {}

std::uint32_t PortBlocks::block_at(std::uint32_t address, Be16 port) const {
  const std::uint32_t column = (port.value() - first_port_) / size_;
  return port.value() >= first_port_ && column < per_address_ ? address * per_address_ + column
                                                              : kNoBlock;
}

std::uint32_t PortBlocks::fixed_block_of(Be32 host) const {
  return hosts_ ? hosts_->number_of(host).value_or(kNoBlock) : kNoBlock;
}

bool PortBlocks::take(std::uint32_t block, Host& host) {
  std::uint32_t nobody = 0;
  if (!is_free(block) || !at(block).holder.compare_exchange_strong(nobody, host.number + 1))
    return false;
  at(block).next = std::exchange(host.first_block, block);
  return true;
}

void PortBlocks::give_back(std::uint32_t block, Host& host) {
  std::uint32_t* link = &host.first_block;
  while (*link != block) link = &at(*link).next;
  *link = at(block).next;
  at(block).holder.store(0);
}

}  // namespace flowshift::nat
