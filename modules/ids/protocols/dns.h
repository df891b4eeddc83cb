// Reads DNS messages (RFC 1035), from datagrams or from a TCP stream.
#pragma once

#include <cstdint>

#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

constexpr std::size_t kDnsHeaderSize = 12;

inline bool is_dns_response(Text message) {
  return message.size() > 2 && byte_at(message, 2) >= 0x80;
}

// Whether the header is that of an ordinary query or its answer.
bool is_usual_dns_header(Text header);
// Whether it is one of those and parses to its last byte, which other protocols hardly ever do.
bool is_surely_dns(Text message);

// Shows one message to the rules.
void read_dns_message(Text bytes, const Reading& reading);

// Flow state for TCP: zeroed at first, and it must be cleared.
struct DnsState {
  void clear(Buffers& buffers) { buffers.clear(unfinished); }

  Buffer unfinished;  // With its length before it.
};

class DnsReader {
 public:
  DnsReader(DnsState& state, const Reading& reading) : state_(state), reading_(reading) {}

  ReaderPlace read(Text bytes);
  // Some bytes will never come.
  ReaderPlace skip(std::size_t /*count*/) {
    finish();
    return ReaderPlace::kLost;
  }
  void finish() { state_.clear(reading_.buffers); }

 private:
  DnsState& state_;
  const Reading& reading_;
};

}  // namespace flowshift::ids
