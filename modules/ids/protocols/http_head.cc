#include "modules/ids/protocols/http_head.h"

#include <charconv>

#include "modules/ids/protocols/uri.h"

namespace flowshift::ids {
namespace {

// Suricata's limit too. Later ones are only in the raw headers.
constexpr std::size_t kMostHeaders = 1024;

// Without its line end.
Text take_http_line(Text& text) {
  Text line = take(text, text.find('\n'));
  take(text, 1);
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

Text take_word(Text& text) {
  const Text word = take(text, std::ranges::find_if(text, is_space) - text.begin());
  while (!text.empty() && is_space(text.front())) take(text, 1);
  return word;
}

std::optional<std::uint64_t> first_decimal(Text text) {
  std::uint64_t number = 0;
  const auto [end, error] =
      std::from_chars(std::ranges::find_if(text, is_digit), text.end(), number);
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

class HeadReader {
 public:
  explicit HeadReader(const Reading& reading)
      : reading_(reading),
        message_(reading.message),
        out_(reading.message.text),
        is_request_(reading.sender == Role::kClient) {}

  BodyFraming read(Text head) {
    const Text line = take_http_line(head);
    is_request_ ? read_request_line(line) : read_status_line(line);
    if (message_.stage == Stage::kLine) return framing_;
    message_.add(BufferId::kRawHeaders, head);
    split_headers(head);
    for (const Header& header : headers()) note(header.name(), header.value());
    if (is_request_) add_host();
    add_joined_headers(line);
    return framing_;
  }

 private:
  // Trivial, so that an array of them costs nothing until it is used.
  struct Header {
    Text name() const { return {name_start, name_size}; }
    Text value() const { return {value_start, value_size}; }

    const char* name_start;
    const char* value_start;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  std::span<Header> headers() { return std::span(headers_).first(count_); }
  bool is_cookie(Text name) const {
    return equals_nocase(name, is_request_ ? "cookie" : "set-cookie");
  }

  void read_request_line(Text line) {
    message_.add(BufferId::kRequestLine, line);
    line = stripped(line);
    const Text method = take_word(line);
    message_.add(BufferId::kMethod, method);
    // Many servers allow blanks in the target, so the protocol is the last word.
    const std::size_t blank = line.find_last_of(" \t");
    if (blank != Text::npos) message_.add(BufferId::kProtocol, line.substr(blank + 1));
    const Text target = stripped(line.substr(0, blank));
    if (target.empty()) return;
    message_.add(BufferId::kRawUri, target);
    const bool is_authority = method == "CONNECT" && !target.starts_with('/');
    const UriParts parts = is_authority ? UriParts{.authority = target} : split_uri(target);
    authority_ = parts.authority;
    if (reading_.wanted.has(BufferId::kUri)) {
      message_.add(BufferId::kUri, normalised_uri(parts.rest, out_));
    }
  }

  void read_status_line(Text line) {
    message_.add(BufferId::kResponseLine, line);
    message_.add(BufferId::kProtocol, take_word(line));
    const Text code = take_word(line);
    message_.add(BufferId::kStatusCode, code);
    if (!line.empty()) message_.add(BufferId::kStatusMessage, line);
    framing_.status = std::min<std::uint64_t>(first_decimal(code).value_or(0), 1000);
  }

  void split_headers(Text rest) {
    while (!rest.empty()) {
      Text line = take_http_line(rest);
      if (line.empty()) return;
      if (rest.starts_with(' ') || rest.starts_with('\t')) line = unfolded(line, rest);
      const std::size_t colon = line.find(':');
      add_header(colon == Text::npos ? line.substr(0, 0) : stripped(line.substr(0, colon)),
                 stripped(line.substr(colon + 1)));
    }
  }

  Text unfolded(Text line, Text& rest) {
    return out_.build([&] {
      out_.put(line);
      while (rest.starts_with(' ') || rest.starts_with('\t')) out_.put(take_http_line(rest));
    });
  }

  // The values of one name are joined by commas. As in Suricata, only the first length counts.
  void add_header(Text name, Text value) {
    const std::uint64_t mark =
        std::uint64_t{1} << (name.size() * 7 + (name.empty() ? 0 : to_lower(name.back()))) % 64;
    Header* header = headers().data() + count_;
    if ((std::exchange(marks_, marks_ | mark) & mark) != 0) {
      header = std::find_if(headers().data(), header,
                            [&](const Header& each) { return equals_nocase(each.name(), name); });
      reading_.budget.spend(2 * count_);
    }
    if (header != headers().data() + count_) {
      if (equals_nocase(name, "content-length")) return;
      // Each join copies the value so far, so many of them could fill the room for text.
      if (out_.size() > kMostJoinedText) {
        is_cut_ = true;
        return;
      }
      name = header->name();
      value = out_.build([&] {
        for (const Text part : {header->value(), Text(", "), value}) out_.put(part);
      });
    } else if (count_ == kMostHeaders) {
      is_cut_ = true;
      return;
    } else {
      ++count_;
    }
    *header = {.name_start = name.data(),
               .value_start = value.data(),
               .name_size = static_cast<std::uint32_t>(name.size()),
               .value_size = static_cast<std::uint32_t>(value.size())};
  }

  void note(Text name, Text value) {
    const auto is = [&](Text known) {
      return name.size() == known.size() && equals_nocase(name, known);
    };
    constexpr auto kLast = static_cast<std::size_t>(BufferId::kServer);
    for (auto id = static_cast<std::size_t>(BufferId::kUserAgent); id <= kLast; ++id) {
      if (is(kBuffers[id].header)) message_.add(kBuffers[id].id, value);
    }
    if (is_cookie(name)) message_.add(BufferId::kCookie, value);
    if (is("host") && authority_.empty()) authority_ = value;
    if (is("content-length")) framing_.length = first_decimal(value);
    if (is("content-encoding")) framing_.coding = value;
    if (is("transfer-encoding")) {
      framing_.is_chunked = !std::ranges::search(value, Text("chunked"), {}, to_lower).empty();
    }
  }

  void add_host() {
    if (authority_.empty()) return;
    message_.add(BufferId::kRawHost, authority_);
    const std::size_t bracket = authority_.starts_with('[') ? authority_.find(']') : 0;
    Text host = stripped(authority_.substr(0, authority_.find(':', bracket)));
    if (host.ends_with('.')) host.remove_suffix(1);
    message_.add(BufferId::kHost, out_.build([&] {
      for (const char c : host) out_.put(to_lower(c));
    }));
  }

  void put_header(const Header& header, Text line_end) {
    for (const Text part : {header.name(), Text(": "), header.value(), line_end}) out_.put(part);
  }

  void add_joined_headers(Text first_line) {
    const auto add = [&](BufferId id, auto write) {
      if (reading_.wanted.has(id)) message_.add(id, out_.build(write));
    };
    add(BufferId::kHeaders, [&] {
      for (const Header& header : headers()) {
        if (!is_cookie(header.name())) put_header(header, "\r\n");
      }
    });
    add(BufferId::kHeaderNames, [&] {
      for (const Header& header : headers()) {
        out_.put("\r\n");
        out_.put(header.name());
      }
      out_.put("\r\n\r\n");
    });
    add(BufferId::kStart, [&] {
      out_.put(first_line);
      out_.put("\r\n");
      for (const Header& header : headers()) put_header(header, "\r\n");
      out_.put("\r\n");
    });
    const BufferId each = is_request_ ? BufferId::kRequestHeader : BufferId::kResponseHeader;
    if (reading_.wanted.has(each)) {
      for (const Header& header : headers()) add(each, [&] { put_header(header, ""); });
    }
    if (is_cut_ && message_.stage == Stage::kHead) reading_.sink.note(SkipReason::kOversized, 1);
  }

  static constexpr std::size_t kMostJoinedText = std::size_t{512} << 10U;

  const Reading& reading_;
  Message& message_;
  TextBuilder& out_;
  bool is_request_;
  bool is_cut_ = false;
  BodyFraming framing_;
  Text authority_;
  std::uint64_t marks_ = 0;  // A bit for each name so far, to spare most searches.
  std::size_t count_ = 0;
  std::array<Header, kMostHeaders> headers_;
};

}  // namespace

BodyFraming read_http_head(Text head, const Reading& reading) {
  return HeadReader(reading).read(head);
}

}  // namespace flowshift::ids
