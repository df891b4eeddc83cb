#include "modules/ids/stream_inspection.h"

#include "modules/ids/message_inspection.h"
#include "modules/ids/stream_matching.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kWindowBlock = 2 * kHistory;
// No rule counts further than this from the start of a stream.
constexpr std::uint32_t kFarIntoStream = 1U << 30U;

}  // namespace

void set_app(Matching& matching, App app) {
  if (std::exchange(matching.session.app, app) == app) return;
  matching.count(matching.visit.detector.counters.flows_by_app[static_cast<std::size_t>(app) - 1]);
}

// `step` gets the half's HttpReader, TlsReader or DnsReader.
template <typename Step>
ReaderPlace StreamInspection::with_reader(Step step) {
  if (half_.reader == App::kUnknown) return ReaderPlace::kInMessage;
  MessageInspection messages(matching_, facts_, half_.reader);
  if (half_.reader == App::kHttp) return step(HttpReader(half_.http, messages.reading()));
  if (half_.reader == App::kTls) return step(TlsReader(half_.tls, messages.reading()));
  return step(DnsReader(half_.dns, messages.reading()));
}

// A window must fit one block of the pool, and a segment that a NIC has joined may not.
void StreamInspection::read(Bytes bytes) {
  constexpr std::size_t kLongestPiece = BufferPool::kLargest / 2;
  Sequence end = session_.connection.side(facts_.direction).stream.next();
  if (bytes.size() > kLongestPiece) scanned_ = {};
  for (Text rest = as_text(bytes); !rest.empty();) {
    const Text piece = take(rest, kLongestPiece);
    read_piece(piece, end += piece.size());
  }
}

void StreamInspection::read_piece(Text piece, Sequence end) {
  const auto parse = [&](Text text) {
    move_to(with_reader([&](auto reader) { return reader.read(text); }));
  };
  const bool is_scanned = std::exchange(scanned_, {}).data() == piece.data();

  // Whether encrypted records go on shows only by reading them.
  const bool is_parsed = half_.is_encrypted;
  if (is_parsed) parse(piece);
  if (half_.is_encrypted) {
    matching_.count(matching_.visit.detector.counters.encrypted_bytes, piece.size());
    return;
  }

  Text window = extend_window(piece);
  const Text unparsed = is_parsed ? Text() : find_message(window, piece);
  StreamMatching stream(matching_, facts_);
  stream.match_window({.text = window, .base = half_.length - std::ssize(window), .is_last = false},
                      piece.size(), end, is_scanned);
  if (!unparsed.empty()) parse(unparsed);

  if (half_.is_encrypted) {
    clear_window();
    buffers_.clear(session_.requests);
  } else if (half_.is_between && half_.undecided == 0) {
    // The end stays, in case what follows is no message.
    keep_window(window, BufferPool::kSmallest);
    buffers_.clear(half_.pending);
    half_.must_rescan = true;
  } else {
    keep_window(window, kHistory);
    stream.keep_notes();
  }
}

// No pattern may match across it.
void StreamInspection::skip(std::uint32_t count) {
  const Counters& counters = matching_.visit.detector.counters;
  matching_.count(counters.gaps);
  matching_.count(counters.gap_bytes, count);
  scanned_ = {};
  clear_window();
  half_.is_settled = false;
  move_to(with_reader([&](auto reader) { return reader.skip(count); }));
}

void StreamInspection::flush() {
  if (half_.reader != App::kHttp) return;
  MessageInspection messages(matching_, facts_, App::kHttp);
  HttpReader(half_.http, messages.reading()).flush();
}

void StreamInspection::finish() {
  with_reader([](auto reader) {
    reader.finish();
    return ReaderPlace::kLost;
  });
}

App StreamInspection::predict_app(Text payload) const {
  if (session_.app != App::kUnknown || half_.length != 0) return session_.app;
  return detect_stream(payload, hints()).value_or(App::kUnknown);
}

DetectionHints StreamInspection::hints() const {
  const Heading& heading = facts_.heading;
  const End& server = heading.sender == Role::kClient ? heading.destination : heading.source;
  return {.sender = heading.sender,
          .server_port = server.port.value_or(0),
          .of_flow = session_.app,
          .is_midstream = session_.is_midstream};
}

// The piece with its history. If there is none, it is looked at where it lies.
Text StreamInspection::extend_window(Text piece) {
  Buffer& window = half_.window;
  half_.length = std::min<std::size_t>(half_.length + piece.size(), kFarIntoStream);
  if (window.empty()) return piece;
  if (window.size + piece.size() > kWindowBlock && window.size > kHistory) {
    buffers_.erase(window, 0, window.size - kHistory);
  }
  if (!buffers_.append(window, piece)) {
    matching_.note(SkipReason::kNoMemory);
    buffers_.erase(window, 0, window.size - std::min(window.size, BufferPool::kSmallest));
    half_.undecided = 0;
    if (!buffers_.append(window, piece)) {
      buffers_.clear(window);
      return piece;
    }
  }
  return last(buffers_.text(window), kHistory + piece.size());
}

// If a message begins, so does the window, as in Suricata. Returns the bytes for the reader.
Text StreamInspection::find_message(Text& window, Text piece) {
  const bool has_reader = half_.reader != App::kUnknown;
  if (has_reader && !half_.is_between && half_.undecided == 0) return piece;
  const Text start = last(window, half_.undecided + piece.size());
  std::optional<App> found = App::kUnknown;
  if (has_reader || !half_.is_settled) {
    found = detect_stream(start, hints());
  } else if (begins_tls(start, hints())) {
    found = App::kTls;
  }
  half_.undecided = found ? 0 : start.size();
  if (!found) return has_reader ? piece : Text();
  if (found == App::kUnknown || (has_reader && found != half_.reader)) {
    half_.is_settled = session_.app == App::kUnknown && !session_.is_midstream;
    return has_reader ? piece : Text();
  }

  window = start;
  half_.length = start.size();
  half_.must_rescan = true;
  if (has_reader) return piece;
  half_.reader = *found;
  // One direction cannot take a flow from the rules about the protocol of the other.
  if (session_.half(opposite(facts_.direction)).reader == App::kUnknown) set_app(matching_, *found);
  facts_.app = session_.app;
  return start;
}

void StreamInspection::keep_window(Text window, std::size_t count) {
  const bool is_in_place = !half_.window.empty() && count == kHistory &&
                           half_.window.size <= std::min<std::size_t>(half_.length, kWindowBlock);
  if (is_in_place || buffers_.assign(half_.window, last(window, count))) return;
  matching_.note(SkipReason::kNoMemory);
  half_.undecided = 0;
  if (!buffers_.assign(half_.window, last(window, BufferPool::kSmallest)))
    buffers_.clear(half_.window);
}

void StreamInspection::clear_window() {
  buffers_.clear(half_.window);
  buffers_.clear(half_.pending);
  half_.length = 0;
  half_.undecided = 0;
}

void StreamInspection::move_to(ReaderPlace place) {
  half_.is_between = place == ReaderPlace::kBetweenMessages;
  half_.is_encrypted = place == ReaderPlace::kEncrypted && trusts_encryption();
  const auto look_again = [&](Half& half) {
    half.reader = App::kUnknown;
    half.is_settled = half.is_between = false;
    half.shown = Stage::kNone;
    half.http.clear(buffers_);
    buffers_.clear(half.waiting);
  };
  if (place == ReaderPlace::kLost || place == ReaderPlace::kSwitched) look_again(half_);
  Half& other = session_.half(opposite(facts_.direction));
  if (place == ReaderPlace::kSwitched && other.reader == App::kHttp) look_again(other);
}

// A client alone must not be able to turn inspection off, where its server can be heard.
bool StreamInspection::trusts_encryption() const {
  const Direction other = opposite(facts_.direction);
  return session_.half(other).tls.has_sent_hello || !session_.connection.has_heard(other) ||
         (session_.is_midstream && !half_.tls.has_sent_hello);
}

}  // namespace flowshift::ids
