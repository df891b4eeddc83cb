#include "modules/ids/rules/rule_parser.h"

#include <zlib.h>

#include "modules/ids/rules/options.h"
#include "modules/ids/rules/syntax.h"

namespace flowshift::ids {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

Action read_action(std::string_view word) {
  const std::string name = lower_case(word);
  if (name == "alert") return Action::kAlert;
  if (name == "drop") return Action::kDrop;
  if (name == "pass") return Action::kPass;
  if (name == "reject" || name == "rejectsrc") return Action::kReject;
  throw BadRule("the action {} is not supported; use alert, drop, reject or pass", shown(word));
}

void read_protocol(std::string_view word, Rule& rule) {
  const std::string name = lower_case(word);
  const auto is = [&](auto... names) { return ((name == names) || ...); };
  if (is("tcp", "tcp-pkt", "tcp-stream")) {
    rule.transport = Transport::kTcp;
  } else if (is("udp")) {
    rule.transport = Transport::kUdp;
  } else if (is("icmp", "icmpv4", "icmpv6")) {
    rule.transport = Transport::kIcmp;
  } else if (is("http", "http1")) {
    rule.app = App::kHttp;
  } else if (is("tls")) {
    rule.app = App::kTls;
  } else if (is("dns")) {
    rule.app = App::kDns;
  } else if (!is("ip", "pkthdr", "ip4", "ipv4", "ip6", "ipv6")) {
    throw BadRule("the protocol {} is not supported; use ip, tcp, udp, icmp, http, tls or dns",
                  shown(word));
  }
  if (name.ends_with('4')) rule.network = Network::kIpv4;
  if (name.ends_with('6')) rule.network = Network::kIpv6;
  rule.no_stream = is("tcp-pkt");
  rule.only_stream = is("tcp-stream");
}

class RuleReader {
 public:
  RuleReader(const Variables& variables, SharedNames& shared)
      : addresses_(SetParser::Kind::kAddresses, variables),
        ports_(SetParser::Kind::kPorts, variables),
        shared_(&shared) {}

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
    parse_options(text.substr(open + 1, text.size() - open - 2), rule, *shared_);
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
    read_protocol(words[1], rule);
    rule.source = read_party(words[2], words[3]);
    rule.is_bidirectional = words[4] == "<>";
    rule.destination = read_party(words[5], words[6]);
    rule.has_negated_address =
        addresses_.has_negation(words[2]) || addresses_.has_negation(words[5]);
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
  SharedNames* shared_;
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

ParsedRules parse_rules(std::string_view text, const Variables& variables, SharedNames& shared) {
  ParsedRules parsed;
  RuleReader reader(variables, shared);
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
