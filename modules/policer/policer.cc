// Holds each direction of each flow to a rate, with a token bucket.

#include <array>
#include <optional>

#include "modules/policer/limit.h"
#include "workers/net/checksum.h"
#include "workers/nf/function.h"

namespace flowshift::policer {
namespace {

constexpr unsigned kMaxDscp = 63;

Limit reply_limit(const Argument& arguments) {
  const auto burst = arguments.optional("reply_burst");
  if (const auto rate = arguments.optional("reply_rate")) return {*rate, burst};
  return {arguments.required("rate"), burst ? burst : arguments.optional("burst")};
}

// Both versions of IP have the six bits in their first word, and ECN right after them.
void set_dscp(Packet& packet, unsigned dscp) {
  std::uint8_t* ip = packet.data + packet.layout.network_offset;
  const bool is_ipv4 = packet.layout.network == Network::kIpv4;
  const unsigned shift = is_ipv4 ? 2 : 6;
  auto& word = header_at<Be16>(ip);
  const Be16 marked{
      static_cast<std::uint16_t>((word.value() & ~(kMaxDscp << shift)) | dscp << shift)};
  if (is_ipv4 && marked != word) {
    Be16& checksum = header_at<Ipv4Header>(ip).checksum;
    checksum = Checksum().replace(word, marked).applied_to(checksum);
  }
  word = marked;
}

class Policer {
 public:
  static constexpr std::array<std::string_view, 5> kKeys{"rate", "burst", "reply_rate",
                                                         "reply_burst", "remark"};

  struct FlowState {
    std::array<Bucket, 2> buckets;
  };

  explicit Policer(Setup& setup)
      : limits_{Limit(setup.arguments().required("rate"), setup.arguments().optional("burst")),
                reply_limit(setup.arguments())},
        conformed_(setup.counter("conformed")),
        exceeded_(setup.counter("exceeded")),
        dropped_(setup.drop_reason("policer_exceeded")) {
    if (const auto dscp = setup.arguments().optional("remark")) dscp_ = dscp->integer(0, kMaxDscp);
  }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    const auto way = static_cast<std::size_t>(packet.direction);
    if (limits_[way].admits(flow.buckets[way], packet.wire_length, context.time_of(packet))) {
      context.count(conformed_);
      return Verdict::kForward;
    }
    context.count(exceeded_);
    if (!dscp_) return dropped_;
    set_dscp(packet, *dscp_);
    return Verdict::kForward;
  }

 private:
  std::array<Limit, 2> limits_;  // By direction.
  std::optional<unsigned> dscp_;
  CounterId conformed_;
  CounterId exceeded_;
  Verdict dropped_;
};

const Registration<Policer> kPolicer("policer");

}  // namespace
}  // namespace flowshift::policer
