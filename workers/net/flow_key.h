// What tells one flow from another: a tuple, a protocol and an address space.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "workers/net/address_space.h"
#include "workers/net/headers.h"
#include "workers/net/parser.h"

namespace flowshift {

// Addresses and ports, in the order of one direction.
template <typename Address>
struct Tuple {
  Address source;
  Address destination;
  Ports ports;

  Tuple reversed() const {
    return {destination, source, {.source = ports.destination, .destination = ports.source}};
  }

  // Field by field, which keeps a tuple in registers.
  friend bool operator==(const Tuple& a, const Tuple& b) {
    return a.source == b.source && a.destination == b.destination &&
           a.ports.source == b.ports.source && a.ports.destination == b.ports.destination;
  }
};

using Tuple4 = Tuple<Be32>;
using Tuple6 = Tuple<Ipv6Address>;

inline Tuple4 tuple4_of(const std::uint8_t* frame, const Layout& layout) {
  const auto& ip = header_at<Ipv4Header>(frame + layout.network_offset);
  return {.source = ip.source, .destination = ip.destination, .ports = layout.ports};
}

inline Tuple6 tuple6_of(const std::uint8_t* frame, const Layout& layout) {
  const auto& ip = header_at<Ipv6Header>(frame + layout.network_offset);
  return {.source = ip.source, .destination = ip.destination, .ports = layout.ports};
}

// A Tuple4 as two words, which compare in two instructions.
struct TupleWords {
  std::uint64_t addresses;
  std::uint32_t ports;

  // `source` has the destination behind it, as it does in a header and in a Tuple4.
  TupleWords(const Be32& source, const Ports& its_ports) {
    std::memcpy(&addresses, &source, sizeof(addresses));
    std::memcpy(&ports, &its_ports, sizeof(ports));
  }

  explicit TupleWords(const Tuple4& tuple) : TupleWords(tuple.source, tuple.ports) {}

  TupleWords reversed() const {
    TupleWords words = *this;
    words.addresses = std::rotl(addresses, 32);
    words.ports = std::rotl(ports, 16);
    return words;
  }

  bool equals(const Tuple4& tuple) const {
    const TupleWords other(tuple);
    return ((addresses ^ other.addresses) | (ports ^ other.ports)) == 0;
  }
  bool answers(const Tuple4& tuple) const { return reversed().equals(tuple); }
};

// A Tuple4 as three words in the order of a frame's bytes, or several such tuples in vectors.
template <typename Words>
struct TupleLanes {
  Words source;
  Words destination;
  Words ports;

  friend bool operator==(const TupleLanes&, const TupleLanes&) = default;

  Words difference_from(const TupleLanes& other) const {
    return (source ^ other.source) | (destination ^ other.destination) | (ports ^ other.ports);
  }
};

// An IPv6 address is folded into a word, as RSS with a symmetric key does.
inline std::uint32_t folded(Be32 address) { return address.raw(); }
inline std::uint32_t folded(const Ipv6Address& address) {
  const std::uint64_t half = address.high.raw() ^ address.low.raw();
  return static_cast<std::uint32_t>(half ^ half >> 32U);
}

template <typename Address>
TupleLanes<std::uint32_t> lanes_of(const Tuple<Address>& tuple) {
  return {folded(tuple.source), folded(tuple.destination),
          tuple.ports.source.raw() | std::uint32_t{tuple.ports.destination.raw()} << 16U};
}

// Calls `visitor` with an IP packet's Tuple4 or Tuple6.
template <typename Visitor>
[[gnu::always_inline]] inline decltype(auto) visit_tuple(const std::uint8_t* frame,
                                                         const Layout& layout, Visitor visitor) {
  if (layout.network == Network::kIpv4) [[likely]]
    return visitor(tuple4_of(frame, layout));
  return visitor(tuple6_of(frame, layout));
}

// Folds a 128-bit product, so that every input bit reaches every output bit.
inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const auto product = static_cast<__uint128_t>(a) * b;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
}

// A key's protocol and address space in one word, as a Flow has them.
using KeyScope = std::uint64_t;
inline KeyScope scope_of(std::uint8_t protocol, AddressSpace space) {
  return protocol | space.bits() << 16U;
}

// A keyed hash that is the same for both directions of a connection.
class FlowHasher {
 public:
  explicit FlowHasher(std::uint64_t seed = 0)
      : key_(mix(seed ^ kGolden, kOdd) | kTopBit),
        ipv6_key_(mix(key_, kOdd)),
        word_key_(static_cast<std::uint32_t>(key_ >> 32U) | 1U) {}

  template <typename Address>
  std::uint64_t operator()(const Tuple<Address>& tuple, std::uint8_t protocol,
                           AddressSpace space = {}) const {
    return in_scope(tuple, scope_of(protocol, space));
  }

  // For other uses of the same seed.
  std::uint64_t secret() const { return ipv6_key_; }

  // A product does not depend on the order of its factors.
  template <typename Address>
  std::uint64_t in_scope(const Tuple<Address>& tuple, KeyScope scope) const {
    const std::uint64_t a = endpoint(tuple.source, tuple.ports.source);
    const std::uint64_t b = endpoint(tuple.destination, tuple.ports.destination);
    const std::uint64_t hash =
        mix(mix(a ^ key_, b ^ key_) ^ (scope & ~KeyScope{kPortBits}), kGolden);
    const auto upper_scope = static_cast<std::uint32_t>(scope >> 32U);
    const std::uint32_t short_scope = static_cast<std::uint32_t>(scope) ^ upper_scope * word_key_;
    return hash << 32U | low_half(lanes_of(tuple), short_scope ^ salt_of(tuple));
  }

  // It tells apart the IPv6 addresses that fold alike, which anyone could find. Those differ in
  // more than their last word.
  template <typename Words>
  Words salt_of(const std::array<Words, 4>& address) const {
    const auto term = [&](const Words& word, std::uint64_t key) {
      return stir(stir(word ^ static_cast<std::uint32_t>(key), word_key_), 0x85eb'ca6b);
    };
    return term(address[0], ipv6_key_) + term(address[1], ipv6_key_ >> 16U) +
           term(address[2], ipv6_key_ >> 32U);
  }
  std::uint32_t salt_of(const Tuple6& tuple) const {
    using Words = std::array<std::uint32_t, 4>;
    return salt_of(std::bit_cast<Words>(tuple.source)) +
           salt_of(std::bit_cast<Words>(tuple.destination));
  }
  static std::uint32_t salt_of(const Tuple4& /*tuple*/) { return 0; }

  // Its low half is that of in_scope(), and its high half is not zero.
  template <typename Address>
  std::uint64_t for_lookup(const Tuple<Address>& tuple, KeyScope scope) const {
    return static_cast<std::uint32_t>(in_scope(tuple, scope)) | kTopBit;
  }

  // The part that finds a flow in its index. It has only operations that vectors have too.
  template <typename Words>
  Words low_half(const TupleLanes<Words>& tuple, const Words& scope) const {
    const auto end = [&](const Words& address, const Words& port) {
      return stir(stir(address ^ static_cast<std::uint32_t>(key_), word_key_) ^ port, 0x85eb'ca6b);
    };
    const Words ends =
        end(tuple.source, tuple.ports & 0xffffU) + end(tuple.destination, tuple.ports >> 16U);
    return stir(ends ^ (scope & ~kPortBits), 0xc2b2'ae35);
  }

 private:
  static constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;
  static constexpr std::uint64_t kOdd = 0xd6e8feb86659fd93;
  // Without the port in the scope, all untagged frames hash alike.
  static constexpr std::uint32_t kPortBits = 0xf000'0000;
  // No IPv4 endpoint has this bit, so none can cancel the key and zero the product.
  static constexpr std::uint64_t kTopBit = std::uint64_t{1} << 63U;

  template <typename Words>
  static Words stir(const Words& word, std::uint32_t factor) {
    const Words product = word * factor;
    return product ^ product >> 16U;
  }

  static std::uint64_t endpoint(Be32 address, Be16 port) {
    return std::uint64_t{address.raw()} << 16U | port.raw();
  }

  std::uint64_t endpoint(const Ipv6Address& address, Be16 port) const {
    return mix(address.high.raw() ^ key_, address.low.raw() ^ ipv6_key_) ^ port.raw();
  }

  std::uint64_t key_;
  std::uint64_t ipv6_key_;
  std::uint32_t word_key_;
};

}  // namespace flowshift
