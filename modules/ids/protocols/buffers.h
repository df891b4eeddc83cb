// The buffers that a rule can name, and where each comes from.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace flowshift::ids {

enum class Role : std::uint8_t { kClient, kServer };
constexpr Role opposite(Role role) { return role == Role::kClient ? Role::kServer : Role::kClient; }

enum class App : std::uint8_t { kUnknown, kHttp, kTls, kDns };
constexpr std::array<std::string_view, 4> kAppNames{"", "http", "tls", "dns"};

// How much of a message has come. For TLS, the line is the hello and the head is the certificates.
// A DNS message is a line alone.
enum class Stage : std::uint8_t { kNone, kLine, kHead, kBody };

enum class BufferId : std::uint8_t {
  kPayload,
  kIpv4Header,
  kIpv6Header,
  kTcpHeader,
  kUdpHeader,
  kIcmpv4Header,
  kIcmpv6Header,

  kMethod,
  kUri,
  kRawUri,
  kRequestLine,
  kResponseLine,
  kStatusCode,
  kStatusMessage,
  kProtocol,
  kHeaders,
  kRawHeaders,
  kHeaderNames,
  kStart,
  kRequestHeader,
  kResponseHeader,
  kCookie,
  kHost,
  kRawHost,
  kUserAgent,
  kAccept,
  kAcceptEncoding,
  kAcceptLanguage,
  kConnection,
  kContentLength,
  kContentType,
  kLocation,
  kReferer,
  kServer,
  kRequestBody,
  kResponseBody,
  kFileData,

  kSni,
  kAlpn,
  kRandom,
  kJa3String,
  kJa3Hash,
  kJa3sString,
  kJa3sHash,
  kCertificates,
  kSubject,
  kIssuer,
  kSerial,
  kFingerprint,
  kSubjectAltName,

  kDnsHeader,
  kDnsQuery,
  kDnsQueryNames,
  kDnsAnswerNames,
};
constexpr std::size_t kBufferCount = static_cast<std::size_t>(BufferId::kDnsAnswerNames) + 1;

class BufferSet {
 public:
  void add(BufferId id) { bits_.set(static_cast<std::size_t>(id)); }
  bool has(BufferId id) const { return bits_[static_cast<std::size_t>(id)]; }

 private:
  std::bitset<kBufferCount> bits_;
};

struct BufferInfo {
  BufferId id;
  std::string_view keyword;      // Sticky: it holds for the options after it.
  std::string_view old_keyword;  // Sticky too.
  std::string_view modifier;     // It holds for the content before it.
  char pcre_flag;
  App app;
  std::optional<Role> sender;
  Stage stage;
  bool is_list;             // A message may have several, and any of them may match.
  std::string_view header;  // The HTTP header whose value it is.
  std::string_view eve_key;
};

constexpr std::array<BufferInfo, kBufferCount> kBuffers = [] {
  using enum BufferId;
  using enum App;
  using enum Stage;
  constexpr std::optional<Role> kBoth;
  constexpr Role kUp = Role::kClient;
  constexpr Role kDown = Role::kServer;
  // NOLINTBEGIN(modernize-use-designated-initializers): a table.
  // clang-format off
  return std::to_array<BufferInfo>({
    {kPayload, "pkt_data"},
    {kIpv4Header, "ipv4.hdr"},
    {kIpv6Header, "ipv6.hdr"},
    {kTcpHeader, "tcp.hdr"},
    {kUdpHeader, "udp.hdr"},
    {kIcmpv4Header, "icmpv4.hdr"},
    {kIcmpv6Header, "icmpv6.hdr"},

    {kMethod, "http.method", "", "http_method", 'M', kHttp, kUp, kLine, false, "", "http_method"},
    {kUri, "http.uri", "", "http_uri", 'U', kHttp, kUp, kLine},
    {kRawUri, "http.uri.raw", "", "http_raw_uri", 'I', kHttp, kUp, kLine, false, "", "url"},
    {kRequestLine, "http.request_line", "http_request_line", "", 0, kHttp, kUp, kLine},
    {kResponseLine, "http.response_line", "http_response_line", "", 0, kHttp, kDown, kLine},
    {kStatusCode, "http.stat_code", "", "http_stat_code", 'S', kHttp, kDown, kLine, false, "", "status"},
    {kStatusMessage, "http.stat_msg", "", "http_stat_msg", 'Y', kHttp, kDown, kLine},
    {kProtocol, "http.protocol", "http_protocol", "", 0, kHttp, kBoth, kLine, false, "", "protocol"},
    {kHeaders, "http.header", "", "http_header", 'H', kHttp, kBoth, kHead},
    {kRawHeaders, "http.header.raw", "", "http_raw_header", 'D', kHttp, kBoth, kHead},
    {kHeaderNames, "http.header_names", "http_header_names", "", 0, kHttp, kBoth, kHead},
    {kStart, "http.start", "http_start", "", 0, kHttp, kBoth, kHead},
    {kRequestHeader, "http.request_header", "", "", 0, kHttp, kUp, kHead, true},
    {kResponseHeader, "http.response_header", "", "", 0, kHttp, kDown, kHead, true},
    {kCookie, "http.cookie", "", "http_cookie", 'C', kHttp, kBoth, kHead},
    {kHost, "http.host", "", "http_host", 'W', kHttp, kUp, kHead, false, "", "hostname"},
    {kRawHost, "http.host.raw", "", "http_raw_host", 'Z', kHttp, kUp, kHead},
    {kUserAgent, "http.user_agent", "", "http_user_agent", 'V', kHttp, kUp, kHead, false, "user-agent", "http_user_agent"},
    {kAccept, "http.accept", "http_accept", "", 0, kHttp, kUp, kHead, false, "accept"},
    {kAcceptEncoding, "http.accept_enc", "http_accept_enc", "", 0, kHttp, kUp, kHead, false, "accept-encoding"},
    {kAcceptLanguage, "http.accept_lang", "http_accept_lang", "", 0, kHttp, kUp, kHead, false, "accept-language"},
    {kConnection, "http.connection", "http_connection", "", 0, kHttp, kBoth, kHead, false, "connection"},
    {kContentLength, "http.content_len", "http_content_len", "", 0, kHttp, kBoth, kHead, false, "content-length"},
    {kContentType, "http.content_type", "http_content_type", "", 0, kHttp, kBoth, kHead, false, "content-type", "http_content_type"},
    {kLocation, "http.location", "", "", 0, kHttp, kDown, kHead, false, "location", "redirect"},
    {kReferer, "http.referer", "http_referer", "", 0, kHttp, kUp, kHead, false, "referer", "http_refer"},
    {kServer, "http.server", "", "", 0, kHttp, kDown, kHead, false, "server"},
    {kRequestBody, "http.request_body", "", "http_client_body", 'P', kHttp, kUp, kBody},
    {kResponseBody, "http.response_body", "", "http_server_body", 'Q', kHttp, kDown, kBody},
    {kFileData, "file.data", "file_data", "", 0, kHttp, kBoth, kBody},

    {kSni, "tls.sni", "tls_sni", "", 0, kTls, kUp, kLine, false, "", "sni"},
    {kAlpn, "tls.alpn", "", "", 0, kTls, kBoth, kLine, true},
    {kRandom, "tls.random", "", "", 0, kTls, kBoth, kLine},
    {kJa3String, "ja3.string", "ja3_string", "", 0, kTls, kUp, kLine},
    {kJa3Hash, "ja3.hash", "ja3_hash", "", 0, kTls, kUp, kLine},
    {kJa3sString, "ja3s.string", "", "", 0, kTls, kDown, kLine},
    {kJa3sHash, "ja3s.hash", "", "", 0, kTls, kDown, kLine},
    {kCertificates, "tls.certs", "", "", 0, kTls, kBoth, kHead, true},
    {kSubject, "tls.cert_subject", "tls_cert_subject", "", 0, kTls, kBoth, kHead, false, "", "subject"},
    {kIssuer, "tls.cert_issuer", "tls_cert_issuer", "", 0, kTls, kBoth, kHead, false, "", "issuerdn"},
    {kSerial, "tls.cert_serial", "tls_cert_serial", "", 0, kTls, kBoth, kHead, false, "", "serial"},
    {kFingerprint, "tls.cert_fingerprint", "tls_cert_fingerprint", "", 0, kTls, kBoth, kHead, false, "", "fingerprint"},
    {kSubjectAltName, "tls.subjectaltname", "", "", 0, kTls, kDown, kHead, true},

    {kDnsHeader, "", "", "", 0, kDns, kBoth, kLine},
    {kDnsQuery, "dns.query", "dns_query", "", 0, kDns, kUp, kLine, true},
    {kDnsQueryNames, "dns.queries.rrname", "", "", 0, kDns, kBoth, kLine, true, "", "rrname"},
    {kDnsAnswerNames, "dns.answers.rrname", "", "", 0, kDns, kBoth, kLine, true},
  });
  // clang-format on
  // NOLINTEND(modernize-use-designated-initializers)
}();

static_assert([] {
  for (std::size_t i = 0; i < kBufferCount; ++i) {
    if (static_cast<std::size_t>(kBuffers[i].id) != i) return false;
  }
  return true;
}());

constexpr const BufferInfo& info_of(BufferId id) { return kBuffers[static_cast<std::size_t>(id)]; }

}  // namespace flowshift::ids
