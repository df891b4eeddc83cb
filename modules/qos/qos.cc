// Shapes each subscriber's traffic, in both directions, under a hierarchy of rates.

#include <algorithm>
#include <array>
#include <memory>

#include "modules/qos/hierarchy.h"
#include "modules/qos/shaper.h"
#include "modules/subscribers/directory.h"
#include "workers/nf/function.h"

namespace flowshift::qos {
namespace {

constexpr std::size_t kDefaultBuffers = 16'384;

// The worker sizes its pools of packet buffers by `hold_size`, so that is the limit.
std::size_t buffers_for(const Setup& setup) {
  const std::size_t most = setup.config().hold_size;
  const auto given = setup.arguments().optional("buffers");
  return given ? given->integer(1, most) : std::min(kDefaultBuffers, most);
}

const Argument& arguments_of(Setup& setup) {
  setup.require_lines();
  return setup.arguments();
}

class Qos {
 public:
  static constexpr std::array<std::string_view, 9> kKeys{"subscribers", "plans",   "groups",
                                                         "rate",        "classes", "period",
                                                         "buffering",   "buffers", "shed_above"};

  using FlowState = Subscriber;

  explicit Qos(Setup& setup)
      : hierarchy_(arguments_of(setup), setup.config().planned_cores()),
        directory_(setup, setup.arguments().required("subscribers"),
                   [&](const auto& listing) { return hierarchy_.number_of(listing); }),
        shaper_(std::make_unique<Shaper>(setup, hierarchy_, buffers_for(setup))),
        unknown_(setup.drop_reason("unknown_subscriber")) {
    setup.keep_packets(*shaper_);
    if (const auto groups = setup.arguments().optional("groups");
        groups && !hierarchy_.uses_groups()) {
      setup.warn(*groups,
                 "no subscriber is in any of these groups; add a 'group' column to the list of "
                 "subscribers");
    }
  }

  Verdict open(Opening& opening, Subscriber& subscriber, NoState& /*shard*/) const {
    const auto number = directory_.find(Lines::line_of(opening.flow()));
    if (!number) return unknown_;
    Hierarchy::assign(subscriber, *number);
    return Verdict::kForward;
  }

  // The shaper has had the packet already.
  static Verdict process(Packet& /*packet*/, Subscriber& /*subscriber*/, Context& /*context*/) {
    return Verdict::kForward;
  }

  Fields describe(const Subscriber& subscriber) const {
    const auto& [up, down] = subscriber.lanes;
    Fields fields{{"plan", hierarchy_.plan_name(up)},
                  {"waiting_up", waiting_in(up)},
                  {"waiting_down", waiting_in(down)},
                  {"dropped_up", up.dropped},
                  {"dropped_down", down.dropped}};
    if (!hierarchy_.group_name(up).empty()) fields["group"] = hierarchy_.group_name(up);
    return fields;
  }

 private:
  static std::uint64_t waiting_in(const Lane& lane) {
    std::uint64_t waiting = 0;
    for (const Store::Queue& queue : lane.queues) waiting += queue.size;
    return waiting;
  }

  Hierarchy hierarchy_;
  subscribers::Directory directory_;
  std::unique_ptr<Shaper> shaper_;
  Verdict unknown_;
};

const Registration<Qos> kQos("qos");

}  // namespace
}  // namespace flowshift::qos
