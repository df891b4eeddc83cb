#include "modules/ids/protocols/detection.h"

#include <array>

#include "modules/ids/protocols/dns.h"
#include "modules/ids/protocols/tls.h"

namespace flowshift::ids {
namespace {

constexpr std::uint16_t kDnsPort = 53;
constexpr std::uint16_t kHttpsPort = 443;
// NetBIOS names, mDNS and LLMNR have the format of DNS, but rules about DNS are not meant for them.
constexpr auto kPortsLikeDns = std::to_array<std::uint16_t>({137, 5353, 5355});

constexpr auto kCommonMethods = std::to_array<Text>(
    {"GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "CONNECT", "PATCH", "TRACE", "PROPFIND",
     "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK"});

using Answer = std::optional<bool>;  // Nothing if it takes more bytes to tell.

bool is_common_method(Text word) {
  return std::ranges::any_of(kCommonMethods, [&](Text each) { return equals_nocase(word, each); });
}

// A common method is enough. Any other word needs the protocol's name on its line, and a reason to
// think that a message begins here.
Answer is_http(Text start, const DetectionHints& hints) {
  while (!start.empty() && is_space(start.front())) take(start, 1);
  if (hints.sender == Role::kServer) {
    if (!starts_nocase("HTTP/", start.substr(0, 5))) return false;
    return start.size() < 5 ? Answer() : true;
  }
  const bool is_guess = hints.is_midstream && hints.of_flow != App::kHttp;
  if (is_guess && !start.empty() && (start[0] < 'A' || start[0] > 'Z')) return false;
  constexpr std::size_t kLongestMethod = 32;
  const auto is_in_word = [](char c) { return c > ' ' && c <= '~'; };
  const Text word = take(
      start, std::ranges::find_if_not(start.substr(0, kLongestMethod), is_in_word) - start.begin());
  if (start.empty()) return std::nullopt;
  if (start.front() != ' ' && start.front() != '\t') return false;
  if (is_common_method(word)) return true;
  if (is_guess) return false;
  const std::size_t end = start.find('\n');
  if (end == Text::npos) return std::nullopt;
  const Text line = stripped(start.substr(0, end));
  return starts_nocase(after(line, line.find_last_of(" \t") + 1), "HTTP/");
}

Answer is_tls(Text start, const DetectionHints& hints) {
  if (start[0] < 20 || start[0] > 24) return false;
  if (start.size() < 6) return std::nullopt;
  if (!is_tls_record(start)) return false;
  const bool is_hello = start[0] == 22 && start[5] == (hints.sender == Role::kClient ? 1 : 2);
  return is_hello || hints.of_flow == App::kTls ||
         (hints.is_midstream && hints.server_port == kHttpsPort);
}

Answer is_dns(Text start, const DetectionHints& hints) {
  if (start.size() < 2 + kDnsHeaderSize) return std::nullopt;
  const std::size_t length = big_endian(take(start, 2));
  if (length < kDnsHeaderSize) return false;
  if (hints.server_port == kDnsPort || hints.of_flow == App::kDns) {
    return big_endian(start.substr(4, 2)) <= length / 5;
  }
  if (!is_usual_dns_header(start)) return false;
  return start.size() < length ? Answer() : is_surely_dns(start.substr(0, length));
}

}  // namespace

std::optional<App> detect_stream(Text start, const DetectionHints& hints) {
  const Answer http = is_http(start, hints);
  if (http == true) return App::kHttp;
  const Answer tls = is_tls(start, hints);
  if (tls == true) return App::kTls;
  const Answer dns = is_dns(start, hints);
  if (dns == true) return App::kDns;
  if ((http && tls && dns) || start.size() >= kMostUndecided) return App::kUnknown;
  return std::nullopt;
}

bool begins_tls(Text start, const DetectionHints& hints) {
  return (hints.sender == Role::kClient || hints.of_flow == App::kTls) &&
         is_tls(start, hints) == true;
}

std::optional<Role> sender_of(Text start) {
  if (start.empty()) return std::nullopt;
  if (start.starts_with("HTTP/1.")) return Role::kServer;
  if (is_common_method(start.substr(0, start.find(' ')))) return Role::kClient;
  for (const Role role : {Role::kServer, Role::kClient}) {
    if (is_tls(start, {.sender = role}) == true) return role;
  }
  return std::nullopt;
}

bool is_dns_datagram(Text payload, std::uint16_t source_port, std::uint16_t destination_port) {
  const auto has = [&](std::uint16_t port) {
    return source_port == port || destination_port == port;
  };
  if (payload.size() < kDnsHeaderSize) return false;
  if (has(kDnsPort)) return big_endian(payload.substr(4, 2)) <= payload.size() / 5;
  return std::ranges::none_of(kPortsLikeDns, has) && is_surely_dns(payload);
}

}  // namespace flowshift::ids
