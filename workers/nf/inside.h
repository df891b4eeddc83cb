// The network that a chain protects or hides, as all of its functions see it, whatever their order.
#pragma once

#include <cstddef>
#include <vector>

#include "workers/nf/context.h"
#include "workers/nf/port_sides.h"

namespace flowshift {

// A function that makes inside hosts appear under other addresses. No call may allocate, block or
// throw.
class Translator {
 public:
  // If `seen` is a translated endpoint, replaces it with the inside endpoint. `state` is the
  // function's FlowState.
  virtual void untranslate(Endpoint4& seen, const Flow& flow, const std::byte* state) const = 0;
  // Whether the configuration explicitly lets this new flow in from outside, as a full cone does.
  virtual bool invites(const Opening& opening) const = 0;

 protected:
  ~Translator() = default;
};

// True for DHCP replies and IPv6 neighbour discovery. A gateway on the outside of a wire sends
// these from its address on the inside subnet, so they must not count as spoofed.
bool is_link_control(const Packet& packet);

class Inside {
 public:
  explicit Inside(const PortSides& sides) : sides_(&sides) {}

  // The chain's `inside` prefixes, and the prefixes that its functions translate.
  const PrefixSet& prefixes() const { return prefixes_; }
  const PortSides& sides() const { return *sides_; }

  // The packet's port decides, if the ports' sides are known. Otherwise `source` decides, which
  // must be the address that the packet was received with.
  template <typename Address>
  bool is_inbound(const Packet& packet, const Address& source) const {
    return sides_->are_known() ? sides_->is_outside(packet.port) : !prefixes_.contains(source);
  }

  // Whether the packet came from outside with the same tuple as the flow's first packet, which came
  // from inside. Such a packet is forged, or its sender uses a shared address such as 0.0.0.0, or a
  // router has sent it back. It needs a verdict of its own, and so a separate flow.
  bool is_reflected(const Packet& packet, const Flow& flow, Direction direction) const {
    return is_guarded_ && flow.began_inside && direction == Direction::kForward &&
           sides_->is_outside(packet.port);
  }

  // For a packet that no function has processed. `flow` is null for a flow's first packet.
  bool is_spoofed(const Packet& packet, const Flow* flow, Direction direction) const {
    return is_guarded_ && sides_->is_outside(packet.port) && !prefixes_.empty() &&
           claims_to_be_inside(packet, flow, direction);
  }

  // Whether is_spoofed() is false only because the packet's port has a route to its source. If so,
  // a packet of the same flow that comes by another outside port must be checked again.
  bool is_excused_by_port(const Packet& packet) const {
    return is_guarded_ && sides_->is_outside(packet.port) && !sides_->is_wire() &&
           visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
             return prefixes_.contains(tuple.source) &&
                    !sides_->rules_out(packet.port, tuple.source);
           });
  }

  // The tuple with all NAT undone, so that each inside host has its own address and port.
  Tuple4 untranslated(const Tuple4& tuple, const Flow& flow) const {
    Endpoint4 source{.address = tuple.source, .port = tuple.ports.source};
    Endpoint4 destination{.address = tuple.destination, .port = tuple.ports.destination};
    untranslate(source, flow);
    untranslate(destination, flow);
    return {.source = source.address,
            .destination = destination.address,
            .ports = {.source = source.port, .destination = destination.port}};
  }
  static Tuple6 untranslated(const Tuple6& tuple, const Flow& /*flow*/) { return tuple; }

  bool is_invited(const Opening& opening) const;

  // The rest is for the chain, while it is built.
  void add(const PrefixSet& prefixes) { prefixes_.add(prefixes); }
  void guard() { is_guarded_ = true; }
  void add_translator(const Translator& translator, std::size_t function);
  void place_state(std::size_t function, std::size_t offset);

 private:
  struct Member {
    const Translator* translator;
    std::size_t function;  // Its place in the chain.
    std::size_t offset;    // Of its state in a Flow.
  };

  void untranslate(Endpoint4& seen, const Flow& flow) const;
  bool claims_to_be_inside(const Packet& packet, const Flow* flow, Direction direction) const;

  const PortSides* sides_;
  PrefixSet prefixes_;
  std::vector<Member> translators_;  // The outermost comes first.
  bool is_guarded_ = false;
};

}  // namespace flowshift
