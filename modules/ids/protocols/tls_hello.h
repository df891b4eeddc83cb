#pragma once

#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

// Takes a vector whose length is in its first `size` bytes (RFC 8446, section 3.4), or what there
// is of it.
inline Text take_vector(Text& rest, std::size_t size) {
  const std::size_t length = big_endian(take(rest, size));
  return take(rest, length);
}

// Adds the buffers of a ClientHello's or a ServerHello's body to the reading's message.
void read_hello(Text body, const Reading& reading);

}  // namespace flowshift::ids
