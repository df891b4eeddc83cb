#include "modules/ids/rules/check_parser.h"

#include <array>
#include <ranges>

#include "modules/ids/rules/regex.h"
#include "modules/ids/rules/syntax.h"
#include "modules/ids/rules/values.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kMaxChecks = 128;
constexpr std::int64_t kFarthest = 1 << 24;

constexpr auto kTransformNames = std::to_array<std::string_view>(
    {"dotprefix", "to_lowercase", "to_uppercase", "strip_whitespace", "compress_whitespace",
     "header_lowercase", "url_decode", "to_md5", "to_sha1", "to_sha256"});
constexpr auto kOperatorNames = std::to_array<std::string_view>(
    {"=", "<", ">", "<=", ">=", "&", "^", "+", "-", "*", "/", "<<", ">>"});

Operator operator_among(std::string_view text, Operator first, Operator last) {
  const auto found = Operator(std::ranges::find(kOperatorNames, text) - kOperatorNames.begin());
  if (found < first || found > last) throw BadRule("{} is not an operator here", shown(text));
  return found;
}

Content content_of(std::string_view keyword, std::string_view value) {
  const bool is_negated = consume(value, "!");
  return {.bytes = content_bytes(unquoted(keyword, value)), .is_negated = is_negated};
}

// One of the words that the byte_ keywords share. False if it is not.
bool read_field_option(NumberField& field, const Setting& option) {
  constexpr auto kBases =
      std::to_array<std::pair<std::string_view, unsigned>>({{"oct", 8}, {"dec", 10}, {"hex", 16}});
  const std::string word = option.name == "endian" ? lower_case(option.value) : option.name;
  const auto* base = std::ranges::find_if(kBases, [&](const auto& each) {
    return each.first == (word == "string" ? lower_case(option.value) : word);
  });
  if (base != kBases.end()) {
    field.text_base = base->second;
  } else if (word == "string") {
    field.text_base = field.text_base.value_or(0);
  } else if (word == "relative") {
    field.is_relative = true;
  } else if (word == "little" || word == "big") {
    field.is_little_endian = word == "little";
  } else if (word == "bitmask") {
    field.bitmask = integer(word, option.value, 1, 0xffff'ffff);
  } else if (word == "multiplier") {
    field.multiplier = number(word, option.value, 1, 65535);
  } else if (word == "align") {
    field.alignment = option.value.empty() ? 4 : number(word, option.value, 2, 4);
  } else {
    return false;
  }
  return true;
}

[[noreturn]] void refuse_option(std::string_view keyword, const Setting& option) {
  throw BadRule("the {} option {} is not supported", keyword, shown(option.name));
}

void check_size(const NumberField& field) {
  if (!field.text_base && field.size.constant > 8) {
    throw BadRule("a binary number has at most 8 bytes, not {}", field.size.constant);
  }
}

std::vector<std::string_view> arguments_of(std::string_view value, std::size_t least,
                                           std::string_view form) {
  std::vector<std::string_view> parts = split(value, ",");
  if (parts.size() < least) throw BadRule("the form is {}, not {}", form, shown(value));
  return parts;
}

void check_room(const Content& content) {
  if ((content.offset || content.depth) && content.is_relative()) {
    throw BadRule("a content cannot mix offset or depth with distance or within");
  }
  const std::optional<Operand>& room = content.depth ? content.depth : content.within;
  if (room && !room->variable && std::cmp_less(room->constant, content.bytes.size())) {
    throw BadRule("a content of {} bytes cannot fit in a depth or within of {}",
                  content.bytes.size(), room->constant);
  }
}

void check_case(const Content& content, const View& view) {
  if (view == View{.buffer = BufferId::kHost} && !content.nocase &&
      content.bytes != lower_case(content.bytes)) {
    throw BadRule("http.host is in lower case, so {} can never match", shown(content.bytes));
  }
}

// Whether another occurrence of what came before could change this check's result. It cannot for
// a content with only a distance, since the first occurrence leaves it the most room.
struct DependsOnPlace {
  bool operator()(const Content& content) const { return content.within.has_value(); }
  bool operator()(const BufferSize& /*size*/) const { return false; }
  bool operator()(const auto& check) const {
    if constexpr (requires { check.field; }) {
      return check.field.is_relative;
    } else {
      return check.is_relative;
    }
  }
};

void mark_retries(std::vector<Check>& checks) {
  Content* last_content = nullptr;
  Pcre* last_pcre = nullptr;
  bool has_moved = false;  // A jump has come since, so even a later start may end earlier.
  for (Check& check : checks) {
    auto* content = std::get_if<Content>(&check);
    auto* pcre = std::get_if<Pcre>(&check);
    const bool has_distance = content != nullptr && content->distance;
    if (std::visit(DependsOnPlace(), check) ||
        (has_distance && (has_moved || last_pcre != nullptr))) {
      if (last_content != nullptr) last_content->retries = true;
      if (last_pcre != nullptr) last_pcre->retries = true;
    }
    has_moved |= std::holds_alternative<ByteJump>(check);
    if ((content != nullptr && !content->is_negated) || (pcre != nullptr && !pcre->is_negated)) {
      last_content = content;
      last_pcre = pcre;
      has_moved = false;
    }
  }
}

}  // namespace

bool CheckParser::read(std::string_view keyword, std::string_view value) {
  return read_check(keyword, value) || read_modifier(keyword, value) ||
         read_buffer(keyword, value) || read_transform(keyword);
}

std::vector<Clause> CheckParser::finish() {
  leave_buffer();
  std::vector<Place> places;
  std::vector<Clause> clauses;
  for (auto& [place, check] : checks_) {
    const std::size_t index = std::ranges::find(places, place) - places.begin();
    if (index == places.size()) {
      places.push_back(place);
      clauses.push_back({.view = place.view});
    }
    if (const auto* content = std::get_if<Content>(&check)) {
      check_room(*content);
      check_case(*content, place.view);
    }
    clauses[index].checks.push_back(std::move(check));
  }
  for (Clause& clause : clauses) mark_retries(clause.checks);
  return clauses;
}

bool CheckParser::read_buffer(std::string_view keyword, std::string_view value) {
  const auto* buffer = std::ranges::find_if(kBuffers, [&](const BufferInfo& each) {
    return keyword == each.keyword || keyword == each.old_keyword || keyword == each.modifier;
  });
  if (keyword.empty() || buffer == kBuffers.end()) return false;
  if (!value.empty()) throw BadRule("{} takes no value", keyword);
  if (keyword == buffer->modifier) {
    last_content(keyword).place = {.view = {.buffer = buffer->id}};
    return true;
  }
  leave_buffer();
  sticky_ = {.view = {.buffer = buffer->id}, .mention = buffer->is_list ? checks_.size() : 0};
  is_sticky_used_ = buffer->id == BufferId::kPayload;
  if (is_sticky_used_) sticky_.reset();
  return true;
}

void CheckParser::leave_buffer() const {
  if (sticky_ && !is_sticky_used_) {
    throw BadRule("{} has nothing to match after it", info_of(sticky_->view.buffer).keyword);
  }
}

bool CheckParser::read_transform(std::string_view keyword) {
  const auto* name = std::ranges::find(kTransformNames, keyword);
  if (name == kTransformNames.end()) return false;
  if (!sticky_) throw BadRule("{} needs a sticky buffer before it, such as http.uri", keyword);
  if (sticky_->view.transforms.size() == 16) throw BadRule("a buffer has at most 16 transforms");
  sticky_->view.transforms.push_back(Transform(name - kTransformNames.begin()));
  return true;
}

bool CheckParser::read_modifier(std::string_view keyword, std::string_view value) {
  const auto content = [&]() -> Content& { return std::get<Content>(last_content(keyword).check); };
  const auto position = [&](std::optional<Operand> Content::* field, std::int64_t least) {
    set_once(content().*field, operand(keyword, value, least, kFarthest), keyword);
  };
  const auto switched = [&]() -> Content& {
    if (!value.empty()) throw BadRule("{} takes no value", keyword);
    return content();
  };
  if (keyword == "offset") {
    position(&Content::offset, 0);
  } else if (keyword == "depth") {
    position(&Content::depth, 0);
  } else if (keyword == "distance") {
    position(&Content::distance, -kFarthest);
  } else if (keyword == "within") {
    position(&Content::within, 0);
  } else if (keyword == "nocase") {
    switched().nocase = true;
  } else if (keyword == "endswith") {
    switched().ends_data = true;
  } else if (keyword == "startswith") {
    Content& last = switched();
    set_once(last.offset, Operand{}, keyword);
    set_once(last.depth, Operand{.constant = std::ssize(last.bytes)}, keyword);
  } else if (keyword == "fast_pattern") {
    Content& last = content();
    last.fast_pattern = last.bytes;
    if (const auto parts = split(value, ","); parts.size() == 2) {
      const std::uint32_t start = number(keyword, parts[0], 0, last.bytes.size() - 1);
      last.fast_pattern = last.bytes.substr(start, number(keyword, parts[1], 1, 65535));
    }
  } else {
    return false;
  }
  return true;
}

bool CheckParser::read_check(std::string_view keyword, std::string_view value) {
  using Reader = void (CheckParser::*)(std::string_view);
  constexpr auto kReaders = std::to_array<std::pair<std::string_view, Reader>>({
      {"pcre", &CheckParser::read_pcre},
      {"byte_test", &CheckParser::read_byte_test},
      {"byte_jump", &CheckParser::read_byte_jump},
      {"byte_extract", &CheckParser::read_byte_extract},
      {"byte_math", &CheckParser::read_byte_math},
      {"isdataat", &CheckParser::read_isdataat},
      {"urilen", &CheckParser::read_urilen},
      {"base64_decode", &CheckParser::read_base64_decode},
  });
  const auto* reader =
      std::ranges::find_if(kReaders, [&](const auto& each) { return each.first == keyword; });
  if (reader != kReaders.end()) {
    (this->*reader->second)(value);
  } else if (keyword == "content") {
    add(content_of(keyword, value));
  } else if (keyword == "uricontent") {
    add_to(BufferId::kUri, content_of(keyword, value));
  } else if (keyword == "bsize") {
    if (!sticky_) throw BadRule("bsize needs a sticky buffer before it, such as http.uri");
    add(BufferSize{.bounds = read_bounds(keyword, value, 0xffff'ffff)});
  } else if (keyword == "dns.opcode" || keyword == "dns.rcode") {
    read_dns_field(keyword, value);
  } else if (keyword == "base64_data") {
    if (checks_.empty() || !std::holds_alternative<Base64Decode>(checks_.back().check)) {
      throw BadRule("base64_data must follow base64_decode");
    }
    sticky_ = checks_.back().place;
  } else {
    return false;
  }
  return true;
}

void CheckParser::read_pcre(std::string_view value) {
  Pcre pcre{.is_negated = consume(value, "!")};
  const std::string_view text = value.starts_with('/') ? value : unquoted("pcre", value);
  const std::size_t end = text.rfind('/');
  if (!text.starts_with('/') || end < 2) {
    throw BadRule("a pcre must be /expression/flags, not {}", shown(text));
  }
  std::string flags;
  std::optional<BufferId> buffer;
  for (const char flag : text.substr(end + 1)) {
    const auto* named = std::ranges::find(kBuffers, flag, &BufferInfo::pcre_flag);
    if (named != kBuffers.end()) {
      buffer = named->id;
    } else if (flag == 'R') {
      pcre.is_relative = true;
    } else if (Text("ismxAEG").find(flag) != Text::npos) {
      flags += flag;
    } else if (flag != 'B' && flag != 'O') {
      throw BadRule("the pcre flag {} is not supported", shown({&flag, 1}));
    }
  }
  auto& regex = (*regexes_)[std::string(text)];
  if (!regex) regex = std::make_shared<const Regex>(text.substr(1, end - 1), flags);
  pcre.regex = regex;
  buffer ? add_to(*buffer, pcre) : add(pcre);
}

void CheckParser::read_byte_test(std::string_view value) {
  const auto parts = arguments_of(value, 4, "byte_test:bytes,operator,value,offset");
  std::string_view comparison = parts[1];
  ByteTest test{.field = {.size = operand("the bytes of byte_test", parts[0], 0, 23),
                          .offset = operand("offset", parts[3], -kFarthest, kFarthest)},
                .is_negated = consume(comparison, "!"),
                .value = operand("the value of byte_test", parts[2], 0,
                                 std::numeric_limits<std::int64_t>::max())};
  if (!test.is_negated || !comparison.empty()) {
    test.comparison = operator_among(comparison, Operator::kEqual, Operator::kXor);
  }
  for (const Setting& option : settings_of(std::span(parts).subspan(4))) {
    if (!read_field_option(test.field, option)) refuse_option("byte_test", option);
  }
  check_size(test.field);
  add(test, test.field.is_relative || test.value.variable || test.field.offset.variable);
}

void CheckParser::read_byte_jump(std::string_view value) {
  const auto parts = arguments_of(value, 2, "byte_jump:bytes,offset");
  ByteJump jump{.field = {.size = operand("the bytes of byte_jump", parts[0], 0, 23),
                          .offset = operand("offset", parts[1], -kFarthest, kFarthest)}};
  for (const Setting& option : settings_of(std::span(parts).subspan(2))) {
    if (option.name == "from_beginning") {
      jump.from = ByteJump::From::kBeginning;
    } else if (option.name == "from_end") {
      jump.from = ByteJump::From::kEnd;
    } else if (option.name == "post_offset") {
      jump.post_offset = integer(option.name, option.value, -kFarthest, kFarthest);
    } else if (!read_field_option(jump.field, option)) {
      refuse_option("byte_jump", option);
    }
  }
  check_size(jump.field);
  add(jump, jump.field.is_relative || jump.field.offset.variable);
}

void CheckParser::read_byte_extract(std::string_view value) {
  const auto parts = arguments_of(value, 3, "byte_extract:bytes,offset,name");
  ByteExtract extract{.field = {.size = operand("the bytes of byte_extract", parts[0], 1, 23),
                                .offset = operand("offset", parts[1], -kFarthest, kFarthest)}};
  for (const Setting& option : settings_of(std::span(parts).subspan(3))) {
    if (!read_field_option(extract.field, option)) refuse_option("byte_extract", option);
  }
  check_size(extract.field);
  extract.variable = declare(parts[2]);
  add(extract, extract.field.is_relative);
}

void CheckParser::read_byte_math(std::string_view value) {
  ByteExtract math;
  std::string_view result;
  std::size_t required = 0;
  for (const Setting& option : settings_of(split(value, ","))) {
    ++required;
    if (option.name == "bytes") {
      math.field.size = operand("the bytes of byte_math", option.value, 1, 10);
    } else if (option.name == "offset") {
      math.field.offset = operand(option.name, option.value, -kFarthest, kFarthest);
    } else if (option.name == "oper") {
      math.operation = operator_among(option.value, Operator::kAdd, Operator::kShiftRight);
    } else if (option.name == "rvalue") {
      math.value = operand(option.name, option.value, 0, 0xffff'ffff);
    } else if (option.name == "result") {
      result = option.value;
    } else if (--required; !read_field_option(math.field, option)) {
      refuse_option("byte_math", option);
    }
  }
  if (required != 5) throw BadRule("byte_math needs bytes, offset, oper, rvalue and result");
  check_size(math.field);
  math.variable = declare(result);
  add(math, math.field.is_relative || math.value.variable);
}

void CheckParser::read_isdataat(std::string_view value) {
  IsDataAt test{.is_negated = consume(value, "!")};
  const auto parts = split(value, ",");
  test.position = operand("isdataat", parts[0], 0, kFarthest);
  for (const Setting& option : settings_of(std::span(parts).subspan(1))) {
    test.is_relative |= option.name == "relative";
    if (option.name != "relative" && option.name != "rawbytes") refuse_option("isdataat", option);
  }
  add(test, test.is_relative || test.position.variable);
}

void CheckParser::read_urilen(std::string_view value) {
  const auto parts = split(value, ",");
  const std::string form = parts.size() == 1 ? "norm" : lower_case(parts[1]);
  if (parts.size() > 2 || (form != "norm" && form != "raw")) {
    throw BadRule("urilen takes a length, and then perhaps norm or raw, not {}", shown(value));
  }
  add_to(form == "raw" ? BufferId::kRawUri : BufferId::kUri,
         BufferSize{.bounds = read_bounds("urilen", parts[0], 65535)});
}

void CheckParser::read_base64_decode(std::string_view value) {
  Base64Decode decode;
  for (const Setting& option : settings_of(split(value, ","))) {
    if (option.name == "bytes") {
      decode.size = number(option.name, option.value, 0, kFarthest);
    } else if (option.name == "offset") {
      decode.offset = number(option.name, option.value, 0, kFarthest);
    } else if (option.name == "relative") {
      decode.is_relative = true;
    } else if (!option.name.empty()) {
      refuse_option("base64_decode", option);
    }
  }
  if (std::ranges::any_of(checks_, [](const Placed& each) {
        return std::holds_alternative<Base64Decode>(each.check);
      })) {
    throw BadRule("base64_decode is given twice");
  }
  add(decode, true);
}

// These are bits of the header (RFC 1035, section 4.1.1).
void CheckParser::read_dns_field(std::string_view keyword, std::string_view value) {
  const bool is_negated = consume(value, "!");
  add_to(BufferId::kDnsHeader,
         ByteTest{.field = {.size = {.constant = 2},
                            .offset = {.constant = 2},
                            .bitmask = keyword == "dns.opcode" ? 0x7800U : 0x000fU},
                  .is_negated = is_negated,
                  .value = {.constant = number(keyword, value, 0, 15)}});
}

Operand CheckParser::operand(std::string_view what, std::string_view text, std::int64_t least,
                             std::int64_t most) const {
  const auto found = std::ranges::find(variables_, text);
  if (found != variables_.end()) return {.variable = found - variables_.begin()};
  return {.constant = integer(what, text, least, most)};
}

std::uint8_t CheckParser::declare(std::string_view name) {
  if (name.empty() || is_digit(name[0])) throw BadRule("{} is not a name", shown(name));
  const std::size_t index = std::ranges::find(variables_, name) - variables_.begin();
  if (index == kMaxVariables) throw BadRule("a rule has at most {} variables", kMaxVariables);
  if (index == variables_.size()) variables_.emplace_back(name);
  return index;
}

CheckParser::Placed& CheckParser::last_content(std::string_view keyword) {
  for (Placed& each : std::views::reverse(checks_)) {
    if (std::holds_alternative<Content>(each.check)) return each;
  }
  throw BadRule("{} needs a content before it", keyword);
}

// In the old syntax, a check that goes on from the one before it is in that one's buffer.
void CheckParser::add(Check check, bool is_relative) {
  Place place = sticky_.value_or(Place{});
  if (!sticky_ && is_relative) {
    for (const Placed& each : checks_) {
      if (!std::holds_alternative<BufferSize>(each.check)) place = each.place;
    }
  }
  add_to(BufferId::kPayload, std::move(check));
  checks_.back().place = std::move(place);
  is_sticky_used_ = true;
}

void CheckParser::add_to(BufferId buffer, Check check) {
  if (checks_.size() == kMaxChecks) {
    throw BadRule("the rule has more than {} contents and other checks", kMaxChecks);
  }
  checks_.push_back({.place = {.view = {.buffer = buffer}}, .check = std::move(check)});
  is_sticky_used_ |= sticky_ && sticky_->view.buffer == buffer;
}

}  // namespace flowshift::ids
