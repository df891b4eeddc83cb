#include "workers/live/router/shared_addresses.h"

#include "workers/net/quote.h"

namespace flowshift {
namespace {

constexpr std::uint64_t kSeconds = 1U << 16U;
constexpr std::uint64_t kRememberedFor = 120;

bool is_icmp(std::uint8_t transport) {
  return transport == protocol::kIcmp || transport == protocol::kIcmpv6;
}

// Each end of BFD sends to this port, and no router has forwarded such a packet (RFC 5881).
bool is_bfd(std::span<const std::uint8_t> frame, const Layout& layout) {
  return layout.protocol == protocol::kUdp && layout.ports.destination == Be16{3784} &&
         header_at<Ipv4Header>(&frame[layout.network_offset]).time_to_live == 255;
}

}  // namespace

void SharedAddresses::configure(const PrefixSet& translated, std::uint16_t lowest_translated_port,
                                const Services& services) {
  all_ = translated_ = translated;
  lowest_translated_port_ = lowest_translated_port;
  services_ = &services;
  const auto add_fronts = [&](const auto& members_and_fronts) {
    for (const auto& [member, front] : members_and_fronts) {
      if (!all_.contains(front.address)) all_.add(to_string(front.address));
    }
  };
  add_fronts(services.members_and_fronts<Be32>());
  add_fronts(services.members_and_fronts<Ipv6Address>());
}

[[gnu::flatten]] bool SharedAddresses::is_for_chains(std::span<std::uint8_t> frame,
                                                     Nanos now) const {
  Layout layout{};
  parse(frame, frame.size(), layout);
  return layout.is_ip() && visit_tuple(frame.data(), layout, [&](const auto& tuple) {
           return is_for_chains(frame, layout, tuple, now);
         });
}

template <typename Address>
bool SharedAddresses::is_for_chains(std::span<std::uint8_t> frame, const Layout& layout,
                                    const Tuple<Address>& tuple, Nanos now) const {
  // Later fragments have no ports, and a datagram must not be split between the two.
  if (layout.fragment != Fragment::kWhole) return true;
  const bool is_translated = translated_.contains(tuple.destination);
  if (is_icmp(layout.protocol) && !layout.has_ports) [[unlikely]] {
    const std::optional<Quote> quote = quote_of(frame, layout);
    return quote && !visit_tuple(quote->bytes.data(), quote->layout, [&](const auto& quoted) {
             return is_hosts_connection(quoted, quote->layout.protocol, now);
           });
  }
  const Be16 port = tuple.ports.destination;
  if (is_hosts_connection(tuple.reversed(), layout.protocol, now)) return false;
  if (is_icmp(layout.protocol)) return is_translated && port != Be16{0};
  if (is_translated && port.value() >= lowest_translated_port_) return !is_bfd(frame, layout);
  return services_->is_front(tuple.destination, port) ||
         (is_translated &&
          (layout.protocol == protocol::kGre || layout.protocol == protocol::kEsp));
}

template <typename Address>
bool SharedAddresses::is_hosts_connection(const Tuple<Address>& tuple, std::uint8_t transport,
                                          Nanos now) const {
  const std::uint64_t hash = hasher_(tuple, transport);
  const std::uint64_t word = connections_[hash % kConnections].load(std::memory_order_relaxed);
  return word / kSeconds == hash / kSeconds &&
         (now / kSecond + 1 - word) % kSeconds <= kRememberedFor;
}

void SharedAddresses::note_host_frame(std::span<std::uint8_t> frame, Nanos now) {
  Layout layout{};
  parse(frame, frame.size(), layout);
  if (!layout.is_ip()) return;
  visit_tuple(frame.data(), layout, [&](const auto& tuple) {
    // Anyone can make the kernel send echo replies, errors and resets.
    const bool is_answer =
        is_icmp(layout.protocol)
            ? tuple.ports.source == Be16{0}
            : layout.has_ports && tuple.ports.source.value() < lowest_translated_port_;
    if (is_answer || !contains(tuple.source)) return;
    const std::uint64_t hash = hasher_(tuple, layout.protocol);
    connections_[hash % kConnections].store(hash / kSeconds * kSeconds + now / kSecond % kSeconds,
                                            std::memory_order_relaxed);
  });
}

}  // namespace flowshift
