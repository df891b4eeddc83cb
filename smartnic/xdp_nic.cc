#include "smartnic/xdp_nic.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_link.h>

#include <algorithm>
#include <utility>

#include "smartnic/xdp_features.h"
#include "workers/net/checksum.h"

namespace flowshift {
namespace {

std::error_code error_unless(bool worked) {
  return worked ? std::error_code() : std::error_code(errno, std::generic_category());
}

std::uint16_t sum_of(const Checksum& change) {
  return static_cast<std::uint16_t>(~unsigned{change.field().raw()});
}

}  // namespace

XdpNic::XdpNic(std::vector<Device> devices, const SmartNicConfig& settings, std::size_t buckets)
    : devices_(std::move(devices)),
      buckets_(buckets),
      card_(settings.offload ? devices_.front().interface.index : 0),
      shapes_(xdp::map_shapes(settings.table, buckets)),
      entries_(bpf::make_map(shapes_.entries, card_)),
      counters_(bpf::make_map(shapes_.counters, card_)),
      queues_(bpf::make_map(shapes_.queues, card_)) {
  const auto mtu_of = [](const Device& device) { return device.interface.mtu; };
  const std::size_t mtu = mtu_of(std::ranges::min(devices_, {}, mtu_of));
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    const Interface& interface = devices_[i].interface;
    const xdp::Setting setting{.entries = entries_.get(),
                               .counters = counters_.get(),
                               .queues = queues_.get(),
                               .buckets = buckets,
                               .is_offloaded = settings.offload,
                               .is_routed = is_routed(),
                               .mtu = mtu,
                               .interface = interface.index,
                               .mac = interface.mac,
                               .partner = devices_[devices_.size() - 1 - i].interface.index};
    programs_.push_back(bpf::load(BPF_PROG_TYPE_XDP, xdp::program(setting),
                                  settings.offload ? interface.index : 0));
  }
}

void XdpNic::attach() {
  const unsigned mode = card_ != 0 ? XDP_FLAGS_HW_MODE : XDP_FLAGS_DRV_MODE;
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    links_.push_back(bpf::attach_xdp(programs_[i], devices_[i].interface.index, mode));
  }
  obstacle_ = find_obstacle();  // Some drivers can redirect only once they have a program.
}

std::unique_ptr<BpfReta> XdpNic::make_reta() const {
  FileDescriptor map(checked(fcntl(queues_.get(), F_DUPFD_CLOEXEC, 0), "cannot share an eBPF map"));
  return std::make_unique<BpfReta>(buckets_, std::move(map),
                                   bpf::load(BPF_PROG_TYPE_SOCKET_FILTER, xdp::fanout_program()));
}

std::string XdpNic::obstacle_to_running() const {
  if (!obstacle_.empty() || !has_hidden_tags_.load(std::memory_order_relaxed)) return obstacle_;
  return "XDP would lose the VLAN tags that come beside their frames; for a veth, run `ethtool -K "
         "PEER txvlan off tx-vlan-stag-hw-insert off`";
}

std::string XdpNic::find_obstacle() const {
  if (!is_routed() && devices_.size() > (card_ != 0 ? 1U : 2U)) {
    return card_ != 0 ? "a card can only send a frame back out of the port that it came in by"
                      : "XDP forwards on a wire of at most two ports";
  }
  for (const auto& [port, interface] : devices_) {
    if (interface.strips_vlan_tags) {
      return port.says(fmt::format(
          "XDP would lose the VLAN tags that the device takes off; run `ethtool -K {} rxvlan off`",
          port.device));
    }
    if (card_ == 0 && !xdp::can_redirect_through(interface.index)) {
      return port.says(
          "XDP cannot forward through it; that needs Linux 6.3, and for a veth `ethtool -K PEER "
          "gro on`");
    }
  }
  return {};
}

std::error_code XdpNic::write(const NicRule& rule) {
  xdp::Entry entry{.tag = rule.tag, .counter = xdp::Entry::kTagOnly};
  if (rule.action) describe(rule.key, *rule.action, entry);
  entry.seal = xdp::seal_of(rule.key, entry);
  return error_unless(bpf::update(entries_, &rule.key, &entry));
}

void XdpNic::describe(const NicKey& key, const NicAction& action, xdp::Entry& entry) const {
  const Tuple4& before = key.tuple;
  const Tuple4& after = entry.rewritten = action.rewritten;
  entry.counter = action.counter;
  // Without a change the sums stay 0, which leaves both spellings of a checksum of zero alone.
  Checksum ip;
  Checksum transport;
  if (before != after) {
    transport =
        ip.replace(before.source, after.source).replace(before.destination, after.destination);
    transport.replace(before.ports.source, after.ports.source)
        .replace(before.ports.destination, after.ports.destination);
  }
  if (is_routed()) {
    ip.replace(Be16{0x100}, Be16{0});  // One hop less to live.
    const Interface& exit = devices_[action.hop.exit].interface;
    entry.entry = devices_[action.hop.entry].interface.index;
    entry.exit = exit.index;
    std::ranges::copy(exit.mac, std::ranges::copy(action.hop.next, entry.ethernet.begin()).out);
  }
  entry.ip_change = sum_of(ip);
  entry.transport_change = sum_of(transport);
}

std::error_code XdpNic::erase(const NicKey& key) {
  return error_unless(bpf::erase(entries_, &key) || errno == ENOENT);
}

std::optional<NicCount> XdpNic::read(std::uint32_t counter) {
  NicCount count;
  return bpf::look_up(counters_, &counter, &count) ? std::optional(count) : std::nullopt;
}

}  // namespace flowshift
