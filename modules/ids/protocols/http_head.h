// Turns the head of an HTTP/1 message into buffers. Like a server, it takes much that RFC 9112
// forbids.
#pragma once

#include <cstdint>
#include <optional>

#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

// What the head says of the body.
struct BodyFraming {
  bool is_chunked = false;
  std::optional<std::uint64_t> length;
  Text coding;
  unsigned status = 0;
};

// `head` is the first line alone, or with headers too if the message's stage says so.
BodyFraming read_http_head(Text head, const Reading& reading);

}  // namespace flowshift::ids
