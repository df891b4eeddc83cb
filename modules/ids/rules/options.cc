#include "modules/ids/rules/options.h"

#include <array>
#include <set>

#include "modules/ids/protocols/ip_protocols.h"
#include "modules/ids/rules/rule_parser.h"
#include "modules/ids/rules/values.h"

namespace flowshift::ids {
namespace {

constexpr std::uint32_t kMax32 = std::numeric_limits<std::uint32_t>::max();

// These change neither what a rule matches nor what is logged here.
constexpr auto kWithoutEffect =
    std::to_array<std::string_view>({"reference", "metadata", "target", "rawbytes", "prefilter"});

struct FieldKeyword {
  std::string_view keyword;
  Field field;
  std::uint32_t most;
};

// NOLINTBEGIN(modernize-use-designated-initializers): a table.
constexpr auto kFieldKeywords = std::to_array<FieldKeyword>({
    {"dsize", Field::kPayloadSize, 65535},
    {"itype", Field::kIcmpType, 255},
    {"icode", Field::kIcmpCode, 255},
    {"icmp_id", Field::kIcmpId, 65535},
    {"icmp_seq", Field::kIcmpSequence, 65535},
    {"ttl", Field::kTtl, 255},
    {"id", Field::kIpId, 65535},
    {"seq", Field::kTcpSequence, kMax32},
    {"tcp.seq", Field::kTcpSequence, kMax32},
    {"ack", Field::kTcpAcknowledgement, kMax32},
    {"tcp.ack", Field::kTcpAcknowledgement, kMax32},
    {"window", Field::kTcpWindow, 65535},
    {"tcp.window", Field::kTcpWindow, 65535},
});
// NOLINTEND(modernize-use-designated-initializers)

// The place of a word among `words`, as an enumerator.
template <typename Choice>
Choice choice(std::string_view what, std::string_view word,
              std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, lower_case(word));
  if (found == words.end()) throw BadRule("the {} {} is not supported", what, shown(word));
  return static_cast<Choice>(found - words.begin());
}

std::uint8_t flag_bits(std::string_view letters) {
  constexpr std::string_view kByBit = "fsrpauec21";  // The last two are older names for E and C.
  unsigned bits = 0;
  for (const char letter : lower_case(letters)) {
    const std::size_t place = kByBit.find(letter);
    if (place == std::string_view::npos)
      throw BadRule("{} is not a valid list of TCP flags", shown(letters));
    bits |= 1U << (place < 8 ? place : place - 2);
  }
  return bits;
}

// `SA`, `S+`, `*FR`, `!A` or `0`, and then perhaps `,CE` for flags to ignore.
FlagTest read_flags(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ",");
  FlagTest test{.ignored = parts.size() == 2 ? flag_bits(parts[1]) : std::uint8_t{0}};
  std::string letters(parts[0]);
  if (const std::size_t mark = letters.find_first_of("+*!"); mark != std::string::npos) {
    test.mode = FlagTest::Mode::kAll;
    if (letters[mark] == '*') test.mode = FlagTest::Mode::kAny;
    if (letters[mark] == '!') test.mode = FlagTest::Mode::kNotAll;
    letters.erase(mark, 1);
  }
  if (letters.empty() || parts.size() > 2)
    throw BadRule("{} is not a valid list of TCP flags", shown(text));
  if (parts[0] != "0") test.flags = flag_bits(letters);
  return test;
}

Bounds read_ip_protocols(std::string_view text) {
  const std::string_view name = after(text, text.find_first_not_of("!<> "));
  const auto* named = std::ranges::find_if(
      kIpProtocols, [&](const IpProtocol& each) { return equals_nocase(each.name, name); });
  if (named == kIpProtocols.end()) return read_bounds("ip_proto", text, 255);
  text.remove_suffix(name.size());
  return read_bounds("ip_proto", fmt::format("{}{}", text, named->number), 255);
}

Threshold read_threshold(std::string_view keyword, std::string_view value) {
  const bool is_filter = keyword == "detection_filter";
  Threshold threshold{.type = Threshold::Type::kDetectionFilter};
  std::set<std::string> given;
  for (const auto& [name, text] : settings_of(split(value, ","))) {
    given.insert(name);
    if (name == "type" && !is_filter) {
      threshold.type =
          choice<Threshold::Type>("threshold type", text, {"limit", "threshold", "both"});
    } else if (name == "track") {
      threshold.track = choice<Threshold::Track>(
          "track", text, {"by_src", "by_dst", "by_both", "by_rule", "by_flow"});
    } else if (name == "count") {
      threshold.count = number(name, text, 1, Threshold::kMaxCount);
    } else if (name == "seconds") {
      threshold.seconds = number(name, text, 1, 366 * 24 * 3600);
    } else {
      throw BadRule("the {} option {} is not supported", keyword, shown(name));
    }
  }
  if (given.size() != (is_filter ? 3 : 4)) {
    throw BadRule("{} needs {}track, count and seconds", keyword, is_filter ? "" : "type, ");
  }
  return threshold;
}

class OptionReader {
 public:
  OptionReader(Rule& rule, SharedNames& shared)
      : rule_(&rule), shared_(&shared), checks_(shared.regexes) {}

  void read(const std::string& keyword, std::string_view value) {
    if (std::ranges::count(kWithoutEffect, keyword) != 0) return;
    if (read_label(keyword, value)) {
      if (!labels_.insert(keyword).second) throw BadRule("{} is given twice", keyword);
    } else if (!read_condition(keyword, value) && !checks_.read(keyword, value)) {
      throw BadRule("the keyword {} is not supported", shown(keyword));
    }
  }

  void finish() {
    if (rule_->sid == 0) throw BadRule("the rule has no sid");
    rule_->clauses = checks_.finish();
    rule_->settle();
  }

 private:
  bool read_label(std::string_view keyword, std::string_view value) {
    if (keyword == "msg") {
      rule_->message = unescaped(unquoted(keyword, value));
    } else if (keyword == "classtype") {
      rule_->category = value;
    } else if (keyword == "sid") {
      rule_->sid = number(keyword, value, 1, kMax32);
    } else if (keyword == "gid") {
      rule_->gid = number(keyword, value, 0, kMax32);
    } else if (keyword == "rev") {
      rule_->rev = number(keyword, value, 0, kMax32);
    } else if (keyword == "priority") {
      rule_->priority = number(keyword, value, 1, 255);
    } else {
      return false;
    }
    return true;
  }

  bool read_condition(std::string_view keyword, std::string_view value) {
    const auto* field = std::ranges::find(kFieldKeywords, keyword, &FieldKeyword::keyword);
    if (field != kFieldKeywords.end()) {
      rule_->fields.push_back(
          {.field = field->field, .bounds = read_bounds(keyword, value, field->most)});
    } else if (keyword == "ip_proto") {
      rule_->fields.push_back({.field = Field::kIpProtocol, .bounds = read_ip_protocols(value)});
    } else if (keyword == "flow") {
      for (const std::string_view word : split(value, ",")) read_flow(lower_case(word));
    } else if (keyword == "flowbits") {
      read_flowbits(value);
    } else if (keyword == "noalert") {
      rule_->is_silent = true;
    } else if (keyword == "flags" || keyword == "tcp.flags") {
      if (rule_->tcp_flags) throw BadRule("flags is given twice");
      rule_->tcp_flags = read_flags(value);
    } else if (keyword == "threshold" || keyword == "detection_filter") {
      if (rule_->threshold) throw BadRule("a rule has only one threshold or detection_filter");
      rule_->threshold = read_threshold(keyword, value);
    } else if (keyword == "stream_size") {
      read_stream_size(value);
    } else {
      return false;
    }
    return true;
  }

  void read_flow(std::string_view word) {
    if (word == "to_server" || word == "from_client") {
      set_once(rule_->sender, Role::kClient, word);
    } else if (word == "to_client" || word == "from_server") {
      set_once(rule_->sender, Role::kServer, word);
    } else if (word == "established" || word == "not_established") {
      set_once(rule_->is_established, word == "established", word);
    } else if (word == "only_frag" || word == "no_frag") {
      set_once(rule_->is_defragmented, word == "only_frag", word);
    } else if (word == "no_stream") {
      rule_->no_stream = true;
    } else if (word == "only_stream") {
      rule_->only_stream = true;
    } else if (word != "stateless") {
      throw BadRule("the flow option {} is not supported", shown(word));
    }
  }

  void read_flowbits(std::string_view value) {
    const std::string command = lower_case(trimmed(take(value, value.find(','))));
    consume(value, ",");
    if (command == "noalert") {
      rule_->is_silent = true;
    } else if (command == "isset" || command == "isnotset") {
      FlowbitTest& test = rule_->flowbit_tests.emplace_back();
      test.is_set = command == "isset";
      for (const std::string_view name : split(value, "|")) test.any_of.push_back(flowbit(name));
    } else {
      rule_->flowbit_changes.push_back(
          {.kind =
               choice<FlowbitChange::Kind>("flowbits command", command, {"set", "unset", "toggle"}),
           .bit = flowbit(value)});
    }
  }

  // Two names with one hash take neighbouring numbers. 0 is no flowbit.
  Flowbit flowbit(std::string_view name) {
    if (name.empty()) throw BadRule("flowbits needs a name");
    Flowbit bit = fingerprint_of(name);
    while (bit == 0 || shared_->flowbits.try_emplace(bit, name).first->second != name) ++bit;
    return bit;
  }

  void read_stream_size(std::string_view value) {
    const std::vector<std::string_view> parts = split(value, ",");
    if (parts.size() != 3) throw BadRule("the form is stream_size:side,operator,number");
    const auto side = choice<int>("stream_size side", parts[0], {"client", "server", "both"});
    const Bounds bounds =
        read_bounds("stream_size", std::string(parts[1]).append(parts[2]), kMax32);
    if (side != 1) rule_->fields.push_back({.field = Field::kClientBytes, .bounds = bounds});
    if (side != 0) rule_->fields.push_back({.field = Field::kServerBytes, .bounds = bounds});
  }

  Rule* rule_;
  SharedNames* shared_;
  CheckParser checks_;
  std::set<std::string> labels_;
};

// As in Suricata, quotes do not protect a semicolon: only a backslash does.
std::size_t option_length(std::string_view text) {
  std::size_t i = 0;
  while (i < text.size() && text[i] != ';') i += text[i] == '\\' ? 2 : 1;
  return std::min(i, text.size());
}

}  // namespace

void parse_options(std::string_view text, Rule& rule, SharedNames& shared) {
  OptionReader reader(rule, shared);
  for (text = trimmed(text); !text.empty(); consume(text, ";")) {
    const std::string_view option = take(text, option_length(text));
    if (option.empty()) continue;
    const std::string_view keyword = option.substr(0, option.find(':'));
    std::string_view value = trimmed(option.substr(keyword.size()));
    consume(value, ":");
    reader.read(lower_case(trimmed(keyword)), value);
  }
  reader.finish();
}

}  // namespace flowshift::ids
