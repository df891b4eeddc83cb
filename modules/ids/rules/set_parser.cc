#include "modules/ids/rules/set_parser.h"

#include <arpa/inet.h>

#include <array>

#include "modules/ids/rules/syntax.h"

namespace flowshift::ids {
namespace {

constexpr int kMaxNesting = 32;
constexpr std::size_t kMaxRangesCopied = 8'000'000;

constexpr auto kDefaultVariables = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"HOME_NET", "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"},
    {"EXTERNAL_NET", "!$HOME_NET"},
    {"HTTP_SERVERS", "$HOME_NET"},
    {"SMTP_SERVERS", "$HOME_NET"},
    {"SQL_SERVERS", "$HOME_NET"},
    {"DNS_SERVERS", "$HOME_NET"},
    {"TELNET_SERVERS", "$HOME_NET"},
    {"AIM_SERVERS", "$EXTERNAL_NET"},
    {"DC_SERVERS", "$HOME_NET"},
    {"DNP3_SERVER", "$HOME_NET"},
    {"DNP3_CLIENT", "$HOME_NET"},
    {"MODBUS_CLIENT", "$HOME_NET"},
    {"MODBUS_SERVER", "$HOME_NET"},
    {"ENIP_CLIENT", "$HOME_NET"},
    {"ENIP_SERVER", "$HOME_NET"},
    {"HTTP_PORTS", "80"},
    {"SHELLCODE_PORTS", "!80"},
    {"ORACLE_PORTS", "1521"},
    {"SSH_PORTS", "22"},
    {"FTP_PORTS", "21"},
    {"DNP3_PORTS", "20000"},
    {"MODBUS_PORTS", "502"},
    {"GENEVE_PORTS", "6081"},
    {"VXLAN_PORTS", "4789"},
    {"TEREDO_PORTS", "3544"},
    {"SIP_PORTS", "[5060,5061]"},
    {"FILE_DATA_PORTS", "[$HTTP_PORTS,110,143]"},
});

bool is_ipv6(std::string_view text) { return text.find(':') != std::string_view::npos; }

Point read_address(std::string_view text) {
  const std::string terminated(trimmed(text));
  Be32 v4{};
  Ipv6Address v6{};
  if (inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return point_of(v4);
  if (inet_pton(AF_INET6, terminated.c_str(), &v6) == 1) return point_of(v6);
  throw BadRule("{} is not an address", shown(text));
}

Range ordered(std::string_view text, Point first, Point last) {
  if (first > last) throw BadRule("the range {} runs backwards", shown(text));
  return {.first = first, .last = last};
}

// An address, a prefix, or `first-last`.
Range address_range(std::string_view text) {
  const std::size_t mark = text.find_first_of("/-");
  const std::string_view left = text.substr(0, mark);
  const Point first = read_address(left);
  if (mark == std::string_view::npos) return {.first = first, .last = first};
  const std::string_view right = text.substr(mark + 1);
  if (text[mark] == '-') {
    if (is_ipv6(left) != is_ipv6(right)) throw BadRule("{} mixes IPv4 and IPv6", shown(text));
    return ordered(text, first, read_address(right));
  }
  const unsigned width = is_ipv6(left) ? 128 : 32;
  const unsigned host_bits = width - number("a prefix length", right, 0, width);
  const Point hosts = host_bits == 128 ? kAllAddresses.last : (Point{1} << host_bits) - 1;
  return {.first = first & ~hosts, .last = first | hosts};
}

RangeSet read_addresses(std::string_view text) {
  const RangeSet set({address_range(text)});
  return is_ipv6(text) ? set.without({address_range("0.0.0.0/0")}) : set;
}

// A port, or `first:last` with either left out.
RangeSet read_ports(std::string_view text) {
  const auto port = [](std::string_view digits, Point fallback) {
    return digits.empty() ? fallback : number("a port", digits, 0, kAllPorts.last);
  };
  const std::size_t colon = text.find(':');
  const Point first = port(text.substr(0, colon), kAllPorts.first);
  const Point last =
      colon == std::string_view::npos ? first : port(text.substr(colon + 1), kAllPorts.last);
  return RangeSet({ordered(text, first, last)});
}

}  // namespace

SetParser::SetParser(Kind kind, Variables variables)
    : kind_(kind),
      whole_(kind == Kind::kPorts ? kAllPorts : kAllAddresses),
      variables_(std::move(variables)) {}

std::shared_ptr<const RangeSet> SetParser::parse(std::string_view text) {
  const auto& set = lookup(text, 0).set;
  if (set->ranges().empty()) throw BadRule("{} matches nothing", shown(text));
  const Range& range = set->ranges().front();
  return range.first == whole_.first && range.last == whole_.last ? nullptr : set;
}

const SetParser::Known& SetParser::lookup(std::string_view text, int depth) {
  auto found = known_.find(text);
  if (found == known_.end()) {
    const std::size_t before = negations_;
    auto set = std::make_shared<const RangeSet>(evaluate(text, depth));
    const bool has_negation = negations_ != before || text.find('!') != std::string_view::npos;
    found = known_.emplace(text, Known{.set = std::move(set), .has_negation = has_negation}).first;
  }
  if (found->second.has_negation) ++negations_;
  return found->second;
}

RangeSet SetParser::evaluate(std::string_view text, int depth) {
  if (depth > kMaxNesting) {
    throw BadRule("{} refers to itself, or nests more than {} deep", shown(text), kMaxNesting);
  }
  if (text.empty()) throw BadRule("an address or a port is missing");
  if (consume(text, "!")) return evaluate(text, depth + 1).complement(whole_);
  if (text.starts_with('[') && text.ends_with(']')) {
    return list(text.substr(1, text.size() - 2), depth + 1);
  }
  if (consume(text, "$")) return variable(std::string(text), depth + 1);
  if (lower_case(text) == "any") return RangeSet({whole_});
  return kind_ == Kind::kPorts ? read_ports(text) : read_addresses(text);
}

// Negated items are taken out of the others, or out of everything if there are no others.
RangeSet SetParser::list(std::string_view items, int depth) {
  std::vector<Range> wanted;
  std::vector<Range> unwanted;
  bool only_negated = true;
  for (std::string_view item : split(items, ",")) {
    const bool is_negated = consume(item, "!");
    only_negated = only_negated && is_negated;
    const RangeSet set = evaluate(item, depth);
    charge_for(set);
    std::ranges::copy(set.ranges(), std::back_inserter(is_negated ? unwanted : wanted));
  }
  if (only_negated) wanted.push_back(whole_);
  return RangeSet(std::move(wanted)).without(std::move(unwanted));
}

RangeSet SetParser::variable(const std::string& name, int depth) {
  std::optional<std::string> value = variables_ ? variables_(name) : std::nullopt;
  for (const auto& [known, fallback] : kDefaultVariables) {
    if (!value && name == known) value = fallback;
  }
  if (!value) throw BadRule("the variable {} is not defined; add it to 'vars'", shown('$' + name));
  const RangeSet& set = *lookup(trimmed(*value), depth).set;
  charge_for(set);
  return set;
}

void SetParser::charge_for(const RangeSet& set) {
  ranges_copied_ += set.ranges().size();
  if (ranges_copied_ > kMaxRangesCopied) {
    throw BadRule("the file's lists expand to more than {} ranges", kMaxRangesCopied);
  }
}

}  // namespace flowshift::ids
