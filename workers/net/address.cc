#include "workers/net/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "workers/base/whole_number.h"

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
  const auto length = parse_whole_number<unsigned>(prefix.substr(slash + 1));
  if (!length || *length > most) {
    throw std::invalid_argument(
        fmt::format("the prefix length in '{}' must be from 0 to {}", prefix, most));
  }
  return *length;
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

// inet_pton() would stop at a NUL, and take what came before it.
template <typename Address>
bool read_address(std::string_view text, Address& address) {
  const int family = sizeof(Address) == sizeof(Be32) ? AF_INET : AF_INET6;
  return text.find('\0') == std::string_view::npos &&
         inet_pton(family, std::string(text).c_str(), &address) == 1;
}

void add_prefix(std::string_view text, bool allows_host_bits, PrefixSet& set) {
  const std::string_view address = text.substr(0, text.find('/'));
  if (Be32 v4{}; read_address(address, v4)) {
    const unsigned length = length_of(text, 32);
    const auto mask = static_cast<std::uint32_t>(leading_ones(length) >> 32U);
    const Be32 network{v4.value() & mask};
    if (!allows_host_bits) refuse_host_bits(text, v4, network, length);
    set.ipv4.push_back({.network = network, .mask = Be32{mask}});
  } else if (Ipv6Address v6{}; read_address(address, v6)) {
    const unsigned length = length_of(text, 128);
    const std::uint64_t high = leading_ones(length);
    const std::uint64_t low = leading_ones(std::max(length, 64U) - 64);
    const Ipv6Address network{.high = Be64{v6.high.value() & high},
                              .low = Be64{v6.low.value() & low}};
    if (!allows_host_bits) refuse_host_bits(text, v6, network, length);
    set.ipv6.push_back({.network = network, .mask = {.high = Be64{high}, .low = Be64{low}}});
  } else {
    throw std::invalid_argument(
        fmt::format("'{}' is not an address or a prefix such as 10.0.0.0/8", text));
  }
}

bool read_port(std::string_view digits, Be16& port) {
  port = Be16{parse_whole_number<std::uint16_t>(digits).value_or(0)};
  return port != Be16{0};
}

}  // namespace

std::string to_string(Be32 address) { return text_of(AF_INET, &address); }
std::string to_string(const Ipv6Address& address) { return text_of(AF_INET6, &address); }

std::variant<Endpoint4, Endpoint6> parse_endpoint(std::string_view text) {
  Endpoint4 v4{};
  Endpoint6 v6{};
  if (read_address(text, v4.address)) return v4;
  if (read_address(text, v6.address)) return v6;
  const std::size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && read_port(text.substr(colon + 1), v4.port)) {
    const std::string_view host = text.substr(0, colon);
    v6.port = v4.port;
    if (read_address(host, v4.address)) return v4;
    if (host.starts_with('[') && host.ends_with(']') &&
        read_address(host.substr(1, host.size() - 2), v6.address)) {
      return v6;
    }
  }
  throw std::invalid_argument(
      fmt::format("'{}' is not an endpoint such as 192.0.2.1:80 or [2001:db8::1]:80", text));
}

std::string to_string(const Endpoint4& endpoint) {
  const std::string address = to_string(endpoint.address);
  return endpoint.port == Be16{0} ? address : fmt::format("{}:{}", address, endpoint.port.value());
}

std::string to_string(const Endpoint6& endpoint) {
  const std::string address = to_string(endpoint.address);
  return endpoint.port == Be16{0} ? address
                                  : fmt::format("[{}]:{}", address, endpoint.port.value());
}

void PrefixSet::add(std::string_view text) { add_prefix(text, false, *this); }
void PrefixSet::add_subnet_of(std::string_view text) { add_prefix(text, true, *this); }

void PrefixSet::add(const PrefixSet& other) {
  ipv4.insert(ipv4.end(), other.ipv4.begin(), other.ipv4.end());
  ipv6.insert(ipv6.end(), other.ipv6.begin(), other.ipv6.end());
}

}  // namespace flowshift
