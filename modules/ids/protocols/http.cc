#include "modules/ids/protocols/http.h"

#include <array>
#include <utility>

namespace flowshift::ids {
namespace {

// When a body outgrows its block, this much stays for the rules to see again with what follows.
constexpr std::size_t kBodyOverlap = 16384;

Text method_in(Text request) {
  Text method;
  for_each_field(request, [&](BufferId id, Text value) {
    if (id == BufferId::kMethod) method = value;
  });
  return method;
}

}  // namespace

ReaderPlace HttpReader::read(Text bytes) {
  while (!bytes.empty() && !outcome_) {
    switch (state_.phase) {
      case Phase::kBetween:
        begin_message(bytes);
        break;
      case Phase::kHead:
        read_head(bytes);
        break;
      case Phase::kBodyUntilClose:
        take_body(std::exchange(bytes, {}));
        break;
      case Phase::kSizedBody:
      case Phase::kChunk: {
        const Text part = take(bytes, std::min<std::uint64_t>(state_.remaining, bytes.size()));
        state_.remaining -= part.size();
        take_body(part);
        if (state_.remaining != 0) break;
        state_.phase == Phase::kChunk ? void(state_.phase = Phase::kChunkEnd) : end_message();
        break;
      }
      case Phase::kChunkSize:
      case Phase::kChunkExtension:
        read_chunk_size(bytes);
        break;
      case Phase::kChunkEnd:
        if (take(bytes, std::min(bytes.find('\n'), bytes.size() - 1) + 1).ends_with('\n')) {
          state_.phase = Phase::kChunkSize;
        }
        break;
      case Phase::kTrailers: {
        const std::optional<std::size_t> end = end_of_blank_line(bytes);
        take(bytes, end.value_or(bytes.size()));
        if (end) end_message();
        break;
      }
    }
  }
  if (outcome_) return *outcome_;
  if (reading_.shows_each_piece && state_.unshown != 0) show_body(false, false);
  return state_.phase == Phase::kBetween ? ReaderPlace::kBetweenMessages : ReaderPlace::kInMessage;
}

ReaderPlace HttpReader::skip(std::size_t count) {
  const bool is_counted = state_.phase == Phase::kSizedBody || state_.phase == Phase::kChunk;
  if (!is_counted || count > state_.remaining) {
    finish();
    reading_.buffers.clear(reading_.requests);
    return ReaderPlace::kLost;
  }
  flush();
  if (state_.body == Body::kPlain) {
    reading_.buffers.erase(state_.text, state_.head_size, state_.text.size - state_.head_size);
    state_.body_size = std::min(state_.body_size + count, reading_.body_limit);
  } else {
    end_body();
  }
  state_.remaining -= count;
  if (state_.remaining == 0) {
    state_.phase == Phase::kChunk ? void(state_.phase = Phase::kChunkEnd) : end_message();
  }
  return read({});
}

void HttpReader::flush() {
  if (state_.unshown != 0 || state_.owes_alerts) show_body(true, false);
}

void HttpReader::finish() {
  if (state_.phase == Phase::kHead && !state_.text.empty()) {
    prepare(text(), Stage::kHead);
    reading_.message.is_complete = true;
    reading_.sink.inspect(reading_.message);
  }
  end_body();
  state_.clear(reading_.buffers);
}

void HttpReader::begin_message(Text& bytes) {
  while (!bytes.empty() && is_space(bytes.front())) take(bytes, 1);
  if (bytes.empty()) return;
  state_.phase = Phase::kHead;
  state_.line = HttpState::Line::kHasText;
  if (!is_request() && !starts_nocase("HTTP/", bytes.substr(0, 5)))
    lose_place(SkipReason::kMalformed);
}

// A head that comes in one piece is read where it lies.
void HttpReader::read_head(Text& bytes) {
  const std::optional<std::size_t> end = end_of_blank_line(bytes);
  const Text part = take(bytes, end.value_or(bytes.size()));
  const std::size_t room = kLongestHead - state_.text.size;
  if (end && state_.text.empty() && part.size() <= room) {
    end_head(part);
  } else if (!reading_.buffers.append(state_.text, part.substr(0, room))) {
    lose_place(SkipReason::kNoMemory);
  } else if (part.size() > room) {
    lose_place(SkipReason::kOversized);
  } else if (end) {
    end_head(text());
  } else if (!state_.has_shown_line && part.find('\n') != Text::npos) {
    state_.has_shown_line = true;
    prepare(text(), Stage::kLine);
    reading_.sink.inspect(reading_.message);
  }
}

std::optional<std::size_t> HttpReader::end_of_blank_line(Text bytes) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (state_.line == HttpState::Line::kHasText) {
      at = bytes.find('\n', at);
      if (at == Text::npos) break;
      state_.line = HttpState::Line::kBlank;
    } else if (bytes[at] == '\n') {
      return at + 1;
    } else if (bytes[at] != '\r') {
      state_.line = HttpState::Line::kHasText;
    }
  }
  return std::nullopt;
}

void HttpReader::end_head(Text head) {
  Message& message = reading_.message;
  const BodyFraming framing = prepare(head, Stage::kHead);
  const bool switches =
      !is_request() && (framing.status == 101 ||
                        (framing.status / 100 == 2 && method_in(message.request) == "CONNECT"));
  state_.phase = switches ? Phase::kBetween : phase_of_body(framing);
  const bool has_body = state_.phase != Phase::kBetween;
  if (has_body && reading_.body_limit != 0) choose_decoding(framing.coding);
  message.is_complete = state_.body == Body::kUnseen;
  if (is_request()) reading_.remember_request();
  reading_.sink.inspect(message);

  state_.head_size = head.size();
  if (state_.body == Body::kUnseen) {
    reading_.buffers.clear(state_.text);
  } else if (state_.text.empty() && !reading_.buffers.append(state_.text, head)) {
    reading_.sink.note(SkipReason::kNoMemory, 1);
    end_body();
  }
  if (switches) {
    reading_.buffers.clear(reading_.requests);
    outcome_ = ReaderPlace::kSwitched;
  }
  // An interim response is followed by the real one.
  if (!is_request() && framing.status / 100 == 1)
    state_.clear(reading_.buffers);
  else if (!has_body)
    end_message();
}

// RFC 9112, section 6.3.
HttpState::Phase HttpReader::phase_of_body(const BodyFraming& framing) {
  const unsigned status = framing.status;
  if (!is_request() && (status / 100 == 1 || status == 204 || status == 304 ||
                        method_in(reading_.message.request) == "HEAD")) {
    return Phase::kBetween;
  }
  if (framing.is_chunked) return Phase::kChunkSize;
  if (!framing.length) return is_request() ? Phase::kBetween : Phase::kBodyUntilClose;
  state_.remaining = *framing.length;
  return state_.remaining == 0 ? Phase::kBetween : Phase::kSizedBody;
}

void HttpReader::choose_decoding(Text coding) {
  const auto is = [&](auto... names) { return (equals_nocase(coding, names) || ...); };
  state_.body = Body::kPlain;
  if (is("gzip", "x-gzip")) {
    state_.body = Body::kGzip;
  } else if (is("deflate", "x-deflate")) {
    state_.body = Body::kDeflate;
  } else if (!is("", "identity", "none")) {
    reading_.sink.note(SkipReason::kUnknownCoding, 1);
  }
}

void HttpReader::read_chunk_size(Text& bytes) {
  const char c = take(bytes, 1)[0];
  if (state_.phase == Phase::kChunkSize) {
    if (hex_value(c) < 16 && state_.remaining >> 56U == 0) {
      state_.remaining = state_.remaining * 16 + hex_value(c);
      state_.has_digits = true;
      return;
    }
    if (!state_.has_digits) {
      if (!is_space(c)) lose_place(SkipReason::kMalformed);
      return;
    }
    state_.phase = Phase::kChunkExtension;
  }
  if (c != '\n') return;
  state_.has_digits = false;
  state_.line = HttpState::Line::kBlank;
  state_.phase = state_.remaining == 0 ? Phase::kTrailers : Phase::kChunk;
}

void HttpReader::take_body(Text bytes) {
  if (is_compressed()) {
    inflate(bytes);
  } else if (state_.body == Body::kPlain) {
    store(bytes);
  } else if (reading_.body_limit != 0) {
    reading_.sink.note(SkipReason::kPastBodyLimit, bytes.size());
  }
}

void HttpReader::inflate(Text bytes) {
  if (!state_.inflater.is_open()) {
    if (state_.body == Body::kGzip && !Inflater::begins_wrapper(bytes.front())) {
      give_up_inflating(bytes);
      return;
    }
    if (!state_.inflater.open(bytes.front(), reading_.buffers)) {
      reading_.sink.note(SkipReason::kNoMemory, 1);
      end_body();
      return;
    }
  }
  std::array<char, 16384> output;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const Text all = bytes;
  for (bool has_more = true; has_more && is_compressed();) {
    const auto filled = state_.inflater.inflate(bytes, output, reading_.buffers);
    if (!filled) {
      give_up_inflating(state_.body_size == 0 ? all : bytes);
      return;
    }
    store({output.data(), *filled});
    has_more = !bytes.empty() || *filled == output.size();
    if (!reading_.budget.spend(100 + 2 * *filled)) {
      reading_.sink.note(SkipReason::kOverBudget, 1);
      end_body();
    }
  }
}

// Some senders say gzip and send plain text.
void HttpReader::give_up_inflating(Text bytes) {
  reading_.sink.note(SkipReason::kUnknownCoding, 1);
  state_.inflater.clear(reading_.buffers);
  state_.body = Body::kPlain;
  store(bytes);
}

void HttpReader::store(Text bytes) {
  Buffers& buffers = reading_.buffers;
  while (!bytes.empty() && state_.body_size < reading_.body_limit) {
    const std::size_t room = BufferPool::kLargest - state_.text.size;
    const Text part = bytes.substr(0, std::min(room, reading_.body_limit - state_.body_size));
    if (room != 0 && buffers.append(state_.text, part)) {
      take(bytes, part.size());
      state_.body_size += part.size();
      state_.unshown += part.size();
      continue;
    }
    // It goes on in the block that it has, if the pool has no larger one.
    const std::size_t kept = state_.text.size - state_.head_size;
    if (room != 0) reading_.sink.note(SkipReason::kNoMemory, 1);
    if (kept < 2) break;
    flush();
    buffers.erase(state_.text, state_.head_size, kept - std::min(kBodyOverlap, kept / 2));
  }
  if (bytes.empty()) return;
  reading_.sink.note(SkipReason::kPastBodyLimit, bytes.size());
  end_body();
}

// The rest of it, if there is any, is only counted.
void HttpReader::end_body() {
  if (state_.body == Body::kUnseen) return;
  show_body(true, true);
  reading_.buffers.clear(state_.text);
  state_.inflater.clear(reading_.buffers);
  state_.body = Body::kUnseen;
}

void HttpReader::end_message() {
  end_body();
  if (!is_request()) reading_.forget_request();
  state_.clear(reading_.buffers);
}

void HttpReader::lose_place(SkipReason why) {
  reading_.sink.note(why, 1);
  finish();
  outcome_ = ReaderPlace::kLost;
}

BodyFraming HttpReader::prepare(Text head, Stage stage) {
  Message& message = reading_.message;
  message.reset(App::kHttp, stage);
  message.add(BufferId::kPayload, head);
  message.fresh = head.size();
  if (!is_request()) message.request = reading_.oldest_request();
  reading_.budget.spend(head.size());
  return read_http_head(head, reading_);
}

void HttpReader::show_body(bool is_due, bool is_complete) {
  Message& message = reading_.message;
  const Text body = after(text(), state_.head_size);
  prepare(text().substr(0, state_.head_size), Stage::kBody);
  message.replace(BufferId::kPayload, text());
  if (!body.empty()) message.add(BufferId::kFileData, body);
  message.fresh = std::exchange(state_.unshown, 0);
  message.body_base = state_.body_size - body.size();
  message.is_due = is_due;
  message.is_complete = is_complete;
  state_.owes_alerts = !is_due;
  reading_.sink.inspect(message);
}

}  // namespace flowshift::ids
