// Follows the records of one direction of a TLS connection, and reads its hello and certificates.
#pragma once

#include <array>
#include <cstdint>

#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

// Flow state: zeroed at first, and it must be cleared.
struct TlsState {
  void clear(Buffers& buffers) {
    buffers.clear(handshake);
    *this = {};
  }
  // For a copy, whose pool is gone.
  void forget_pooled() {
    is_past_handshake |= !handshake.empty();
    handshake = {};
  }

  Buffer handshake;          // From the hello on, without the records' headers.
  std::uint32_t read_up_to;  // In `handshake`.
  std::uint16_t remaining;   // Of the record.
  std::array<char, 5> header;
  std::uint8_t header_size;
  bool has_sent_hello : 1;
  bool is_past_handshake : 1;
};

// Whether these five bytes could begin a record.
bool is_tls_record(Text header);

class TlsReader {
 public:
  TlsReader(TlsState& state, const Reading& reading) : state_(state), reading_(reading) {}

  ReaderPlace read(Text bytes);
  // That many bytes will never come.
  ReaderPlace skip(std::size_t count);
  // Ends the handshake with what it has.
  void finish();

 private:
  void read_handshake(Text bytes);
  void show(Stage stage, Text certificates);
  ReaderPlace lose_place();

  TlsState& state_;
  const Reading& reading_;
};

}  // namespace flowshift::ids
