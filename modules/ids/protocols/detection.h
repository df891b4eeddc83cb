// Tells HTTP, TLS and DNS from their first bytes, on any port.
#pragma once

#include <cstdint>
#include <optional>

#include "modules/ids/protocols/buffers.h"
#include "modules/ids/text.h"

namespace flowshift::ids {

struct DetectionHints {
  Role sender;
  std::uint16_t server_port;
  App of_flow;        // What the flow has been found to be, in either direction.
  bool is_midstream;  // Its beginning was not seen.
};

// A stream gets this many bytes to show what it is.
constexpr std::size_t kMostUndecided = 4096;

// For bytes that may begin a message. Nothing if more of them are needed.
std::optional<App> detect_stream(Text start, const DetectionHints& hints);

// For bytes in the middle of another protocol, as after STARTTLS.
bool begins_tls(Text start, const DetectionHints& hints);

// Which end sends these bytes, if they begin a message of HTTP or a TLS hello.
std::optional<Role> sender_of(Text start);

bool is_dns_datagram(Text payload, std::uint16_t source_port, std::uint16_t destination_port);

}  // namespace flowshift::ids
