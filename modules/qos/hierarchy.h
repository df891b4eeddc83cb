#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "modules/qos/lane.h"
#include "modules/subscribers/listing.h"
#include "workers/nf/setup.h"

namespace flowshift::qos {

// In bits a second, by direction; 0 for no limit.
using Rates = std::array<double, 2>;

// What a plan allows in one direction.
struct Pipe {
  Rate rate;
  std::uint32_t turn;  // The most bytes that it gets in a round of a shared bucket.
  std::array<std::uint32_t, kClasses> queue_sizes;
  bool has_limits = false;
  // Bytes in a period, by class; 0 for no limit.
  std::array<std::uint32_t, kClasses> limits{};
};

// What a group's subscribers share in one direction. Each is null where there is no limit.
struct Subport {
  SharedBucket* group;
  SharedBucket* port;
  SharedBucket* shed_limit;  // It sheds load before any queue.
};

// The port, its groups, the subscribers' plans and the classes, as the arguments give them.
class Hierarchy {
 public:
  // Throws ConfigError.
  Hierarchy(const Argument& arguments, std::size_t cores);

  // A number for the row's plan and group. Throws std::invalid_argument.
  std::uint32_t number_of(const subscribers::Listing& listing);
  // Whether any row so far was in a group.
  bool uses_groups() const { return uses_groups_; }
  static void assign(Subscriber& subscriber, std::uint32_t number);

  const Pipe& pipe(const Lane& lane) const { return pipes_[lane.pipe]; }
  const Subport& subport(const Lane& lane) const { return subports_[lane.subport]; }
  const std::string& plan_name(const Lane& lane) const { return plans_.nodes[lane.pipe / 2].name; }
  const std::string& group_name(const Lane& lane) const {
    return groups_.nodes[lane.subport / 2].name;
  }

  // Lower classes go first.
  std::uint8_t class_of(unsigned dscp) const { return classes_by_dscp_[dscp]; }
  std::uint8_t default_class() const { return static_cast<std::uint8_t>(class_names_.size() - 1); }
  Nanos period() const { return period_; }

 private:
  struct Node {
    std::string name;
    Rates rates;
  };

  // The plans, or the groups.
  struct Level {
    void add(const std::string& name, Rates rates, const Argument& place);
    std::size_t find(std::string_view name) const;

    std::string_view kind;
    std::vector<Node> nodes;
    std::map<std::string, std::size_t> by_name;
  };

  void read_classes(const Argument& classes);
  void read_groups(const Argument& arguments, std::size_t cores);
  void read_plan(const std::string& name, const Argument& plan);
  void read_limits(const Argument& limits, Rates plan);

  Nanos period_;
  Nanos buffering_;
  Rates port_{};
  bool uses_groups_ = false;
  Level plans_{.kind = "plan"};
  Level groups_{.kind = "group"};  // The first is for subscribers that have none.
  std::vector<std::string> class_names_;
  std::array<std::uint8_t, 64> classes_by_dscp_{};
  std::vector<Pipe> pipes_;        // By plan, and then by direction.
  std::vector<Subport> subports_;  // By group, and then by direction.
  std::deque<SharedBucket> buckets_;
};

}  // namespace flowshift::qos
