#pragma once

#include <map>
#include <vector>

#include "workers/base/rate_limit.h"
#include "workers/live/linux/namespace_helper.h"
#include "workers/live/linux/rtnetlink.h"
#include "workers/live/router/control_plane.h"

namespace flowshift {

// Follows the kernel's links, addresses, routes and neighbours. One thread at a time may call it.
// Each call throws what its sockets and the helper do.
class KernelMirror {
 public:
  using NewsBox = Mailbox<ControlPlane::News, 4096>;

  KernelMirror(NamespaceHelper& helper, std::vector<int> taps, ForwardingTable& table,
               NewsBox& news);

  // It can be read when there may be something for step() to do.
  int descriptor() const { return events_.get(); }
  // Does a few milliseconds of work at most. True if there is more.
  bool step();

  void resolve(const ControlPlane::Question& question, Nanos now);
  // About once a second, since no packet goes to a dead gateway while there is another.
  void probe_dead_gateways();
  void set_port_up(PortId port, bool is_up) { rib_.change_links().set_port_up(port, is_up); }

  const Rib& rib() const { return rib_; }
  std::size_t neighbour_count() const { return neighbours_.size(); }

 private:
  bool read_news(std::vector<rtnetlink::Event>& news);
  void begin_listing();
  void continue_listing();
  bool list(rtnetlink::Table table, const rtnetlink::OnEvent& on_event);
  void take(const rtnetlink::Event& event);
  void take(const KernelLinks::Device& device, bool is_removal);
  void take(const rtnetlink::Address& address, bool is_removal);
  void take(const rtnetlink::Route& route, bool is_removal);
  void take(const rtnetlink::NeighbourEntry& entry, bool is_removal);
  void take(rtnetlink::NexthopObject /*object*/, bool /*is_removal*/) { needs_listing_ = true; }
  void ask_kernel(const Neighbour& neighbour);

  NamespaceHelper* helper_;
  NewsBox* news_;
  rtnetlink::Socket events_;
  rtnetlink::Socket listings_;
  Rib rib_;
  std::map<Neighbour, MacAddress> neighbours_;
  bool needs_listing_ = true;
  bool is_listing_routes_ = false;
  // By default the kernel has room for 1,024 neighbours in all namespaces, and tries each for 3 s.
  RateLimit searches_{150, 256};
};

}  // namespace flowshift
