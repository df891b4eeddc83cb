#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "modules/firewall/address_set.h"
#include "modules/firewall/classifier.h"
#include "modules/firewall/zones.h"

namespace flowshift::firewall {

class RuleList;

enum class Action : std::uint8_t { kAllow, kDeny, kReject };

struct Rule {
  Action action;
  bool names_direction;  // It says `inbound` or `outbound`, or where the flow comes from.
  CounterId counter;

  bool allows() const { return action == Action::kAllow; }
};

// What rules can ask about a packet, besides its bytes.
struct Origin {
  bool is_inbound;
  AnyAddress source;
  AnyAddress destination;
  PortVlan entry;
  Exits exits;  // Needed only if Rules::name_exits().
};

// The arguments `rules`, `default` and `sets`.
class Rules {
 public:
  Rules(Setup& setup, const Zones& zones);

  bool name_exits() const { return name_exits_; }

  const Rule& first_match(const PlainFrame& frame, const Origin& origin) const;
  // For a stand-in that has only the addresses, ports and protocol of a flow's first packet. It is
  // a rule that denies only if no rule before it could have allowed the real one.
  const Rule& most_lenient_match(const PlainFrame& frame, const Origin& origin) const;

  bool is_default(const Rule& rule) const { return &rule == &rules_.back(); }
  std::uint32_t number_of(const Rule& rule) const { return &rule - rules_.data(); }
  // By number, as their counters have them.
  const std::vector<std::string>& names() const { return names_; }

 private:
  struct Conditions {
    std::optional<Zone> from;
    std::optional<Zone> to;
    std::vector<const AddressSet*> sources;
    std::vector<const AddressSet*> destinations;
    bool reads_only_tuple = true;
    bool allows = false;

    bool are_given() const { return from || to || !sources.empty() || !destinations.empty(); }
    bool hold_for(const Origin& origin) const;
  };

  // A rule that allows, and reads more than a flow's addresses, ports and protocol.
  struct LooseRule {
    std::size_t number;
    std::array<std::vector<filter_boxes::Box>, 2> boxes;  // For outbound and inbound packets.
  };

  using Filters = std::array<std::vector<FilterProgram>, 2>;

  void add(Setup& setup, const Zones& zones, const Argument& item, Filters& filters);
  std::vector<const AddressSet*> sets_named(const Argument& item, std::string_view key) const;
  const Classifier& classifier_for(const Origin& origin) const {
    return origin.is_inbound ? classifiers_.back() : classifiers_.front();
  }
  void check_index(Setup& setup, const RuleList& list) const;
  void check_reach(Setup& setup, const RuleList& list, std::size_t rule, bool seeks_shadows) const;

  std::map<std::string, AddressSet> sets_;
  std::vector<Rule> rules_;  // The default comes last.
  std::vector<std::string> names_;
  std::vector<Conditions> conditions_;
  std::vector<LooseRule> loose_rules_;
  bool has_conditions_ = false;
  bool name_exits_ = false;
  // For outbound packets, and for inbound ones if any rule tells them apart.
  std::vector<Classifier> classifiers_;
};

}  // namespace flowshift::firewall
