#include "modules/ids/protocols/tls.h"

#include "modules/ids/protocols/tls_hello.h"
#include "modules/ids/protocols/x509.h"

namespace flowshift::ids {
namespace {

constexpr char kChangeCipherSpecRecord = 20;
constexpr char kHandshakeRecord = 22;
constexpr char kApplicationDataRecord = 23;
constexpr char kHeartbeatRecord = 24;

constexpr char kClientHello = 1;
constexpr char kServerHello = 2;
constexpr char kCertificate = 11;

}  // namespace

bool is_tls_record(Text header) {
  constexpr std::size_t kLongestRecord = 16384 + 2048;
  return header[0] >= kChangeCipherSpecRecord && header[0] <= kHeartbeatRecord && header[1] == 3 &&
         byte_at(header, 2) <= 4 && big_endian(header.substr(3, 2)) <= kLongestRecord;
}

ReaderPlace TlsReader::read(Text bytes) {
  std::array<char, 5>& header = state_.header;
  bool is_all_encrypted = true;
  while (!bytes.empty()) {
    if (state_.remaining == 0) {
      const Text part = take(bytes, header.size() - state_.header_size);
      state_.header_size += part.copy(&header[state_.header_size], part.size());
      if (state_.header_size < header.size()) break;
      if (!is_tls_record({header.data(), header.size()})) {
        reading_.sink.note(SkipReason::kMalformed, 1);
        return lose_place();
      }
      state_.header_size = 0;
      state_.remaining = big_endian({&header[3], 2});
      if (header[0] == kChangeCipherSpecRecord || header[0] == kApplicationDataRecord) finish();
    }
    const Text part = take(bytes, state_.remaining);
    state_.remaining -= part.size();
    if (header[0] == kHandshakeRecord && !state_.is_past_handshake) read_handshake(part);
    is_all_encrypted &= header[0] == kApplicationDataRecord;
  }
  if (is_all_encrypted && header[0] == kApplicationDataRecord) return ReaderPlace::kEncrypted;
  return ReaderPlace::kInMessage;
}

ReaderPlace TlsReader::skip(std::size_t count) {
  if (count > state_.remaining) return lose_place();
  state_.remaining -= count;
  finish();
  return read({});
}

void TlsReader::finish() {
  if (state_.is_past_handshake) return;
  if (state_.has_sent_hello && !state_.handshake.empty()) show(Stage::kBody, {});
  reading_.buffers.clear(state_.handshake);
  state_.is_past_handshake = true;
}

// It stays past the handshake, if it is, for when the records are found again.
ReaderPlace TlsReader::lose_place() {
  finish();
  state_.remaining = 0;
  state_.header_size = 0;
  return ReaderPlace::kLost;
}

void TlsReader::read_handshake(Text bytes) {
  Buffers& buffers = reading_.buffers;
  if (!buffers.append(state_.handshake, bytes)) {
    const bool is_too_long = state_.handshake.size + bytes.size() > BufferPool::kLargest;
    reading_.sink.note(is_too_long ? SkipReason::kOversized : SkipReason::kNoMemory, 1);
    finish();
  }
  while (!state_.is_past_handshake) {
    Text rest = after(buffers.text(state_.handshake), state_.read_up_to);
    const Text header = take(rest, 4);
    if (header.size() < 4 || big_endian(header.substr(1)) > rest.size()) return;
    const Text body = rest.substr(0, big_endian(header.substr(1)));
    const std::size_t size = header.size() + body.size();
    if (header[0] == (reading_.sender == Role::kClient ? kClientHello : kServerHello)) {
      buffers.erase(state_.handshake, 0, state_.read_up_to);
      state_.read_up_to = size;
      state_.has_sent_hello = true;
      show(Stage::kLine, {});
    } else if (header[0] == kCertificate) {
      state_.read_up_to += size;
      show(Stage::kBody, body);
      buffers.clear(state_.handshake);
      state_.is_past_handshake = true;
    } else {
      state_.read_up_to += size;
    }
  }
}

// The hello is read again with the certificates, for the rules that ask about both.
void TlsReader::show(Stage stage, Text certificates) {
  Message& message = reading_.message;
  const Text handshake = reading_.buffers.text(state_.handshake).substr(0, state_.read_up_to);
  message.reset(App::kTls, stage);
  message.is_complete = stage == Stage::kBody;
  message.starts_over = stage == Stage::kLine;
  message.add(BufferId::kPayload, handshake);
  message.fresh = handshake.size();
  if (handshake.starts_with(kClientHello) || handshake.starts_with(kServerHello)) {
    Text rest = after(handshake, 1);
    read_hello(take_vector(rest, 3), reading_);
  }
  for (Text chain = take_vector(certificates, 3); !chain.empty();) {
    const Text certificate = take_vector(chain, 3);
    if (!message.first(BufferId::kCertificates) && !read_certificate(certificate, message)) {
      reading_.sink.note(SkipReason::kMalformed, 1);
    }
    message.add(BufferId::kCertificates, certificate);
  }
  if (reading_.sender == Role::kServer) {
    message.request = reading_.oldest_request();
  } else if (stage == Stage::kLine) {
    reading_.buffers.clear(reading_.requests);
    reading_.remember_request();
  }
  reading_.budget.spend(handshake.size());
  reading_.sink.inspect(message);
}

}  // namespace flowshift::ids
