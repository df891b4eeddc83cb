// Counts each connection's packets and bytes, exports them if asked, and changes nothing.

#include <optional>

#include "modules/monitor/exporter.h"
#include "workers/nf/function.h"

namespace flowshift::monitor {
namespace {

class Monitor {
 public:
  static constexpr bool kResumesInAnyOrder = true;
  static constexpr std::array<std::string_view, 5> kKeys{"export", "format", "active_timeout",
                                                         "observation_domain", "template_interval"};

  struct Tally {
    std::uint64_t packets;
    std::uint64_t bytes;
  };
  struct FlowState {
    Tally forward;
    Tally reply;
  };

  explicit Monitor(Setup& setup)
      : flows_(setup.counter("flows")),
        packets_(setup.counter("packets")),
        bytes_(setup.counter("bytes")),
        exporter_(Exporter::from(setup)) {}

  std::size_t extra_state() const { return exporter_ ? sizeof(Exporter::FlowState) : 0; }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    credit(flow, packet.direction, {.packets = 1, .bytes = packet.wire_length}, context);
    context.count(packets_);
    context.count(bytes_, packet.wire_length);
    if (exporter_) [[unlikely]]
      exporter_->add(packet, export_state(flow), context);
    return Verdict::kForward;
  }

  // An export has the time of each flow's packets, which credit() is not told.
  bool is_cacheable() const { return !exporter_; }

  template <typename Address>
  bool delegate(BasicDelegation<Address>& /*packets*/, const FlowState& /*flow*/) const {
    return !exporter_;
  }

  void credit(FlowState& flow, Direction direction, NicCount count, Context& context) const {
    if (flow.forward.packets + flow.reply.packets == 0 && count.packets != 0) [[unlikely]]
      context.count(flows_);
    Tally& tally = direction == Direction::kForward ? flow.forward : flow.reply;
    tally.packets += count.packets;
    tally.bytes += count.bytes;
  }

  void name_counters(const FlowState& /*flow*/, Direction /*direction*/,
                     PacketCounters& counters) const {
    counters.add_packets_to(packets_);
    counters.add_bytes_to(bytes_);
  }

  static bool resume(Opening& /*opening*/, FlowState& /*flow*/, NoState& /*shard*/) { return true; }

  void close(FlowState& flow, NoState& /*shard*/, Closing& closing) const {
    if (exporter_) exporter_->close(export_state(flow), closing);
  }

  static Fields describe(const FlowState& flow) {
    return {{"packets", flow.forward.packets},
            {"bytes", flow.forward.bytes},
            {"reply_packets", flow.reply.packets},
            {"reply_bytes", flow.reply.bytes}};
  }

 private:
  static Exporter::FlowState& export_state(FlowState& flow) {
    static_assert(alignof(Exporter::FlowState) <= alignof(FlowState));
    return *reinterpret_cast<Exporter::FlowState*>(extra_state_of(flow));
  }

  CounterId flows_;
  CounterId packets_;
  CounterId bytes_;
  std::optional<Exporter> exporter_;
};

const Registration<Monitor> kMonitor("monitor");

}  // namespace
}  // namespace flowshift::monitor
