#include "workers/packet/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <stdexcept>

namespace flowshift {
namespace {

std::string text_of(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, address, text.data(), text.size());
  return text.data();
}

unsigned length_of(std::string_view prefix, unsigned most) {
  const std::size_t slash = prefix.find('/');
  if (slash == std::string_view::npos) return most;
  unsigned length = 0;
  const auto [end, error] = std::from_chars(prefix.begin() + slash + 1, prefix.end(), length);
  if (error != std::errc() || end != prefix.end() || length > most) {
    throw std::invalid_argument(
        fmt::format("the prefix length in '{}' must be from 0 to {}", prefix, most));
  }
  return length;
}

std::uint64_t leading_ones(unsigned count) {
  return count == 0 ? 0 : ~std::uint64_t{0} << (64 - std::min(count, 64U));
}

template <typename Address>
void refuse_host_bits(std::string_view text, const Address& written, const Address& network,
                      unsigned length) {
  if (written == network) return;
  throw std::invalid_argument(
      fmt::format("'{}' has host bits set; did you mean {}/{}?", text, to_string(network), length));
}

}  // namespace

std::string to_string(Be32 address) { return text_of(AF_INET, &address); }
std::string to_string(const Ipv6Address& address) { return text_of(AF_INET6, &address); }

void PrefixSet::add(std::string_view text) {
  const std::string address(text.substr(0, text.find('/')));
  if (Be32 v4{}; inet_pton(AF_INET, address.c_str(), &v4) == 1) {
    const unsigned length = length_of(text, 32);
    const auto mask = static_cast<std::uint32_t>(leading_ones(length) >> 32U);
    refuse_host_bits(text, v4, Be32{v4.value() & mask}, length);
    ipv4.push_back({.network = v4, .mask = Be32{mask}});
  } else if (Ipv6Address v6{}; inet_pton(AF_INET6, address.c_str(), &v6) == 1) {
    const unsigned length = length_of(text, 128);
    const std::uint64_t high = leading_ones(length);
    const std::uint64_t low = leading_ones(std::max(length, 64U) - 64);
    refuse_host_bits(text, v6,
                     {.high = Be64{v6.high.value() & high}, .low = Be64{v6.low.value() & low}},
                     length);
    ipv6.push_back({.network = v6, .mask = {.high = Be64{high}, .low = Be64{low}}});
  } else {
    throw std::invalid_argument(
        fmt::format("'{}' is not an address or a prefix such as 10.0.0.0/8", text));
  }
}

void PrefixSet::add(const PrefixSet& other) {
  ipv4.insert(ipv4.end(), other.ipv4.begin(), other.ipv4.end());
  ipv6.insert(ipv6.end(), other.ipv6.begin(), other.ipv6.end());
}

}  // namespace flowshift
