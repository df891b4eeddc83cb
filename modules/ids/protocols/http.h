// Cuts one direction of an HTTP/1 connection into messages, and undoes their bodies' chunks and
// compression.
#pragma once

#include <cstdint>

#include "modules/ids/protocols/http_head.h"
#include "modules/ids/protocols/inflater.h"
#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

// Flow state: zeroed at first, and it must be cleared.
struct HttpState {
  enum class Phase : std::uint8_t {
    kBetween,
    kHead,
    kSizedBody,
    kBodyUntilClose,
    kChunkSize,
    kChunkExtension,
    kChunk,
    kChunkEnd,
    kTrailers,
  };
  enum class Body : std::uint8_t { kUnseen, kPlain, kGzip, kDeflate };
  enum class Line : std::uint8_t { kBlank, kHasText };

  void clear(Buffers& buffers) {
    buffers.clear(text);
    inflater.clear(buffers);
    *this = {};
  }
  // For a copy, whose pool is gone. False if it has lost its place.
  bool forget_pooled() {
    text = {};
    inflater = {};
    body = Body::kUnseen;
    head_size = unshown = 0;
    owes_alerts = false;
    return phase != Phase::kHead;
  }

  Buffer text;  // The head, and behind it the latest part of the body.
  Inflater inflater;
  std::uint64_t remaining;  // Of the body or the chunk.
  std::uint32_t body_size;  // So far, after decompression.
  std::uint16_t head_size;
  std::uint16_t unshown;  // Bytes at the end of `text`.
  Phase phase;
  Body body;
  Line line;
  bool has_digits : 1;  // Of a chunk's size.
  bool has_shown_line : 1;
  bool owes_alerts : 1;  // Part of the body has been shown only to rules that drop or pass.
};

class HttpReader {
 public:
  static constexpr std::size_t kLongestHead = BufferPool::kLargest / 2;

  HttpReader(HttpState& state, const Reading& reading) : state_(state), reading_(reading) {}

  ReaderPlace read(Text bytes);
  // That many bytes will never come.
  ReaderPlace skip(std::size_t count);
  // Shows what has gathered. More may still come, since a FIN or a reset can be forged.
  void flush();
  // Shows what there is as a whole message, and clears the state.
  void finish();

 private:
  using Phase = HttpState::Phase;
  using Body = HttpState::Body;

  bool is_request() const { return reading_.sender == Role::kClient; }
  bool is_compressed() const { return state_.body == Body::kGzip || state_.body == Body::kDeflate; }
  Text text() const { return reading_.buffers.text(state_.text); }

  void begin_message(Text& bytes);
  void read_head(Text& bytes);
  void end_head(Text head);
  Phase phase_of_body(const BodyFraming& framing);
  void choose_decoding(Text coding);
  void read_chunk_size(Text& bytes);
  std::optional<std::size_t> end_of_blank_line(Text bytes);

  void take_body(Text bytes);
  void inflate(Text bytes);
  void give_up_inflating(Text bytes);
  void store(Text bytes);
  void end_body();
  void end_message();
  void lose_place(SkipReason why);

  BodyFraming prepare(Text head, Stage stage);
  void show_body(bool is_due, bool is_complete);

  HttpState& state_;
  const Reading& reading_;
  std::optional<ReaderPlace> outcome_;
};

}  // namespace flowshift::ids
