#include "workers/live/port_map.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "workers/net/headers.h"

namespace flowshift {
namespace {

std::vector<PortId> joined(std::vector<PortId> exits, const ChainConfig& chain) {
  if (chain.ports.empty()) return exits;
  exits[chain.ports.front()] = chain.ports.back();
  exits[chain.ports.back()] = chain.ports.front();
  return exits;
}

// How many in a row are sure to leave as the first does.
std::size_t count_alike(Batch packets) {
  const unsigned path = packets.front()->chain_and_path();
  const PortId port = packets.front()->port;
  const auto is_alike = [=](const Packet* each) {
    return each->chain_and_path() == path && each->port == port;
  };
  return std::ranges::find_if_not(packets, is_alike) - packets.begin();
}

void turn_round(Packet& packet) {
  auto& ethernet = header_at<EthernetHeader>(packet.data);
  std::swap(ethernet.source, ethernet.destination);
}

}  // namespace

PortMap::PortMap(std::size_t ports, std::span<const ChainConfig> chains) : ports_(ports) {
  pair_up(chains);
}

void PortMap::pair_up(std::span<const ChainConfig> chains) {
  exit_ports_.clear();
  std::vector<PortId> partners(ports_);
  for (std::size_t port = 0; port < ports_; ++port) partners[port] = ports_ == 2 ? 1 - port : port;
  for (const ChainConfig& chain : std::views::reverse(chains)) partners = joined(partners, chain);

  for (const ChainConfig& chain : chains) {
    const std::vector<PortId> row = joined(partners, chain);
    exit_ports_.insert(exit_ports_.end(), row.begin(), row.end());
  }
  exit_ports_.insert(exit_ports_.end(), partners.begin(), partners.end());
}

// A NIC knows only that the first port's partner is the last.
std::optional<Hop> PortMap::hop_for(const Tuple4& /*before*/, const Tuple4& /*after*/) {
  for (std::size_t i = 0; i < exit_ports_.size(); ++i) {
    if (exit_ports_[i] != ports_ - 1 - i % ports_) return std::nullopt;
  }
  return Hop{};
}

// Ports are read in bursts, so a batch holds few runs of packets for the same port. A port that
// refuses its run must not cost the others theirs.
std::size_t PortMap::send(const TxBatch& packets, TxPorts& tx_ports, Nanos /*now*/) {
  if (packets.empty()) return 0;
  const Packet& first = *packets.front();
  if (packets.has_one_port_and_path() && !first.turns_back) {
    tx_ports.forward(exit_for(first), packets, packets.bytes());
    return packets.size();
  }

  for (Batch left = packets; !left.empty();) {
    const PortId exit = exit_for(*left.front());
    std::size_t count = 0;
    while (count < left.size() && exit_for(*left[count]) == exit) {
      if (left[count]->turns_back)
        turn_round(*left[count++]);
      else
        count += count_alike(left.subspan(count));
    }
    tx_ports.forward(exit, left.first(count));
    left = left.subspan(count);
  }
  return packets.size();
}

}  // namespace flowshift
