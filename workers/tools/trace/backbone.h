#pragma once

#include <cstdint>
#include <optional>
#include <queue>
#include <vector>

#include "workers/base/random.h"
#include "workers/tools/trace/conversation.h"
#include "workers/tools/trace/frame_builder.h"
#include "workers/tools/trace/size_mix.h"
#include "workers/tools/trace/traffic_model.h"
#include "workers/trace/load_profile.h"
#include "workers/trace/record.h"

namespace flowshift {

// What is not given comes from `fitted`, or else from the built-in model.
struct BackboneOptions {
  std::optional<std::uint64_t> packets;
  std::optional<std::uint64_t> flows;
  std::optional<std::uint64_t> mean_frame_bytes;
  std::uint64_t seed = 0;
  std::vector<LoadStep> load;
  std::optional<TrafficModel> fitted;
};

// Makes flows that arrive, talk in both directions and end. The same options give the same bytes
// on every platform, and memory follows the flows that are open.
//
// Flows lay their packets on a line from 0 to 1, which only puts them in order. The times come
// from the load, so that it is met exactly whichever flows happen to be open.
class BackboneGenerator {
 public:
  // Throws std::invalid_argument, naming the command-line option at fault.
  explicit BackboneGenerator(const BackboneOptions& options);

  // The next packet, valid until the next call.
  std::optional<Record> next();

  std::uint64_t flows_seen() const { return flows_seen_; }

 private:
  struct OpenFlow {
    Conversation conversation;
    double end;
  };

  // The next packet of an open flow, or the next flow of a cohort.
  struct Event {
    double place;
    std::uint32_t index;

    // The earliest is on top. Ties are settled here, since libraries' heaps settle them apart.
    bool operator<(const Event& other) const {
      return place != other.place ? place > other.place : index > other.index;
    }
  };

  double span_of(const Cohort& cohort) const;
  void schedule_opening(std::uint32_t cohort, double after);
  Event open_flow();
  Event take_packet();

  Random random_;
  std::uint64_t flow_seed_;
  Arrivals arrivals_;
  std::vector<Cohort> cohorts_;  // The flows that have yet to open.
  double duration_s_;
  SizeMix sizes_;
  SegmentBuilder builder_;

  std::priority_queue<Event> openings_;
  std::priority_queue<Event> packets_;
  std::vector<OpenFlow> flows_;
  std::vector<std::uint32_t> vacancies_;  // In `flows_`.
  std::uint32_t flows_seen_ = 0;
};

}  // namespace flowshift
