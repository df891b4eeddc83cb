#include "modules/ids/protocols/dns.h"

#include <optional>

namespace flowshift::ids {
namespace {

// Names may have 255 bytes, but resolvers differ in what they refuse.
constexpr std::size_t kLongestName = 1025;
constexpr std::size_t kMostPointers = 128;
// Of each section. No server reads more than one question.
constexpr std::size_t kMostNames = 256;

class DnsParser {
 public:
  explicit DnsParser(Text message) : message_(message), rest_(after(message, kDnsHeaderSize)) {}

  // Questions, answers, authorities and additions.
  std::size_t count(std::size_t section) const {
    return big_endian(message_.substr(4 + 2 * section, 2));
  }
  bool is_at_end() const { return rest_.empty(); }

  // Takes one question or record, and returns its name as it was sent.
  std::optional<Text> take_entry(bool is_question) {
    const Text start = rest_;
    for (std::size_t length = 1; length != 0;) {
      if (rest_.empty()) return std::nullopt;
      length = byte_at(take(rest_, 1), 0);
      take(rest_, length >= 0xc0 ? 1 : length);
      if (length >= 0xc0) break;
    }
    const std::size_t fixed = is_question ? 4 : 10;
    if (rest_.size() < fixed) return std::nullopt;
    const std::size_t data = big_endian(after(take(rest_, fixed), 8));
    if (take(rest_, data).size() != data) return std::nullopt;
    return start;
  }

  // With dots between its labels, and as far as it makes sense.
  Text dotted(Text name, TextBuilder& out) {
    const std::size_t start = out.size();
    for (std::size_t pointers = 0; !name.empty() && name[0] != 0 && pointers < kMostPointers &&
                                   out.size() - start < kLongestName;) {
      if (byte_at(name, 0) >= 0xc0) {
        name = after(message_, big_endian(name.substr(0, 2)) % 0x4000);
        ++pointers;
        continue;
      }
      if (out.size() != start) out.put('.');
      const std::size_t length = byte_at(take(name, 1), 0);
      out.put(take(name, length));
    }
    has_cut_name_ |= !name.starts_with('\0');
    return out.since(start);
  }
  bool has_cut_name() const { return has_cut_name_; }

 private:
  Text message_;
  Text rest_;
  bool has_cut_name_ = false;
};

}  // namespace

bool is_usual_dns_header(Text header) {
  if (header.size() < kDnsHeaderSize) return false;
  const DnsParser parser(header);
  const bool is_query_opcode = (byte_at(header, 2) & 0x78U) == 0;
  const std::size_t most = is_dns_response(header) ? 255 : 0;
  return is_query_opcode && parser.count(0) == 1 && parser.count(1) <= most &&
         parser.count(2) <= most && parser.count(3) <= most + 2;
}

bool is_surely_dns(Text message) {
  if (!is_usual_dns_header(message)) return false;
  DnsParser parser(message);
  for (std::size_t section = 0; section < 4; ++section) {
    for (std::size_t i = 0; i < parser.count(section); ++i) {
      if (!parser.take_entry(section == 0)) return false;
    }
  }
  return parser.is_at_end();
}

void read_dns_message(Text bytes, const Reading& reading) {
  if (bytes.size() < kDnsHeaderSize) {
    reading.sink.note(SkipReason::kMalformed, 1);
    return;
  }
  Message& message = reading.message;
  message.reset(App::kDns, Stage::kBody);
  message.is_complete = true;
  message.add(BufferId::kPayload, bytes);
  message.fresh = bytes.size();
  message.add(BufferId::kDnsHeader, bytes.substr(0, kDnsHeaderSize));

  DnsParser parser(bytes);
  const std::size_t questions = parser.count(0);
  const std::size_t answers = reading.wanted.has(BufferId::kDnsAnswerNames) ? parser.count(1) : 0;
  for (std::size_t i = 0; i < questions + answers; ++i) {
    const std::optional<Text> sent = parser.take_entry(i < questions);
    if (!sent || i == 2 * kMostNames) {
      reading.sink.note(sent ? SkipReason::kOversized : SkipReason::kMalformed, 1);
      break;
    }
    const Text name = parser.dotted(*sent, message.text);
    message.add(i < questions ? BufferId::kDnsQueryNames : BufferId::kDnsAnswerNames, name);
    if (i < questions && !is_dns_response(bytes)) message.add(BufferId::kDnsQuery, name);
  }
  if (parser.has_cut_name()) reading.sink.note(SkipReason::kMalformed, 1);
  reading.budget.spend(message.text.size());
  reading.sink.inspect(message);
}

ReaderPlace DnsReader::read(Text bytes) {
  Buffers& buffers = reading_.buffers;
  const auto size_of = [](Text start) {
    return 2 + (start.size() < 2 ? 0 : big_endian(start.substr(0, 2)));
  };
  while (!bytes.empty()) {
    if (state_.unfinished.empty() && bytes.size() >= size_of(bytes)) {
      read_dns_message(after(take(bytes, size_of(bytes)), 2), reading_);
      continue;
    }
    const std::size_t missing = size_of(buffers.text(state_.unfinished)) - state_.unfinished.size;
    if (!buffers.append(state_.unfinished, take(bytes, missing))) {
      reading_.sink.note(SkipReason::kNoMemory, 1);
      state_.clear(buffers);
      return ReaderPlace::kLost;
    }
    if (const Text so_far = buffers.text(state_.unfinished); so_far.size() == size_of(so_far)) {
      read_dns_message(after(so_far, 2), reading_);
      state_.clear(buffers);
    }
  }
  return state_.unfinished.empty() ? ReaderPlace::kBetweenMessages : ReaderPlace::kInMessage;
}

}  // namespace flowshift::ids
