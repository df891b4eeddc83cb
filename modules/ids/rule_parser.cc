#include "modules/ids/rule_parser.h"

#include <zlib.h>

#include "modules/ids/options.h"
#include "modules/ids/syntax.h"

namespace flowshift::ids {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

Action read_action(std::string_view word) {
  const std::string name = lower_case(word);
  if (name == "alert") return Action::kAlert;
  if (name == "drop") return Action::kDrop;
  if (name == "pass") return Action::kPass;
  throw BadRule("the action {} is not supported; use alert, drop or pass", shown(word));
}

Transport read_transport(std::string_view word) {
  const std::string name = lower_case(word);
  if (name == "ip") return Transport::kAny;
  if (name == "tcp") return Transport::kTcp;
  if (name == "udp") return Transport::kUdp;
  if (name == "icmp") return Transport::kIcmp;
  throw BadRule("the protocol {} is not supported; use ip, tcp, udp or icmp", shown(word));
}

class RuleReader {
 public:
  explicit RuleReader(const Variables& variables)
      : addresses_(SetParser::Kind::kAddresses, variables),
        ports_(SetParser::Kind::kPorts, variables) {}

  Rule read(std::string_view text) {
    if (text.size() > kMaxRuleLength) throw BadRule("the rule is over {} bytes", kMaxRuleLength);
    if (text.find('\0') != std::string_view::npos) {
      throw BadRule("the line has a NUL byte; rules must be ASCII or UTF-8");
    }
    const std::size_t open = text.find('(');
    if (open == std::string_view::npos || !text.ends_with(')')) {
      throw BadRule("a rule must end with its options in parentheses");
    }
    Rule rule = read_header(text.substr(0, open));
    parse_options(text.substr(open + 1, text.size() - open - 2), rule);
    rule.fingerprint = fingerprint_of(text);
    return rule;
  }

 private:
  Rule read_header(std::string_view text) {
    std::vector<std::string_view> words = split(text, kBlanks);
    std::erase(words, "");
    if (words.size() != 7) {
      throw BadRule("the header must be: action protocol address port -> address port");
    }
    if (words[4] != "->" && words[4] != "<>") {
      throw BadRule("the direction must be -> or <>, not {}", shown(words[4]));
    }
    Rule rule;
    rule.action = read_action(words[0]);
    rule.transport = read_transport(words[1]);
    rule.source = read_party(words[2], words[3]);
    rule.is_bidirectional = words[4] == "<>";
    rule.destination = read_party(words[5], words[6]);
    if (rule.transport == Transport::kIcmp && (rule.source.ports || rule.destination.ports)) {
      throw BadRule("ICMP has no ports");
    }
    return rule;
  }

  Party read_party(std::string_view addresses, std::string_view ports) {
    Party party;
    party.addresses = addresses_.parse(addresses);
    party.ports = ports_.parse(ports);
    return party;
  }

  SetParser addresses_;
  SetParser ports_;
};

// Takes one line off `text`.
std::string_view next_line(std::string_view& text, char line_end) {
  std::string_view line = text.substr(0, text.find(line_end));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  // On any line, since files get concatenated.
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line.substr(0, line.find_last_not_of(kBlanks) + 1);
}

}  // namespace

std::uint32_t fingerprint_of(std::string_view text, std::uint32_t earlier) {
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

ParsedRules parse_rules(std::string_view text, const Variables& variables) {
  ParsedRules parsed;
  RuleReader reader(variables);
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::size_t first_line = line;
    std::string joined(trimmed(next_line(text, line_end)));
    if (joined.empty() || joined.starts_with('#')) continue;
    for (; joined.ends_with('\\') && !text.empty(); ++line) {
      joined.pop_back();
      joined += next_line(text, line_end);
    }
    if (parsed.rules.size() + parsed.problems.size() == kMaxRules) {
      parsed.has_too_many = true;
      break;
    }
    try {
      parsed.rules.push_back(reader.read(trimmed(joined)));
      parsed.rules.back().line = first_line;
    } catch (const BadRule& error) {
      parsed.problems.push_back({.line = first_line, .cause = error.what()});
    }
  }
  return parsed;
}

}  // namespace flowshift::ids
