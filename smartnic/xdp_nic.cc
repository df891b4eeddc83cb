#include "smartnic/xdp_nic.h"

#include <fmt/core.h>
#include <linux/if_link.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "smartnic/card.bpf.h"
#include "smartnic/nic.bpf.h"
#include "smartnic/xdp_features.h"
#include "workers/net/checksum.h"

namespace flowshift {
namespace {

static_assert(sizeof(nic_key) == sizeof(NicKey) && sizeof(nic_count) == sizeof(NicCount));
static_assert(NIC_MOST_PORTS == kMaxPorts);

std::error_code error_unless(bool worked) {
  return worked ? std::error_code() : std::error_code(errno, std::generic_category());
}

std::uint16_t sum_of(const Checksum& change) {
  return static_cast<std::uint16_t>(~unsigned{change.field().raw()});
}

}  // namespace

bpf::Object XdpNic::open_object(const SmartNicConfig& settings, std::size_t buckets) {
  using File = std::span<const std::uint8_t>;
  bpf::Object object(settings.offload ? File(bpf::kCardObject) : File(bpf::kNicObject));
  object.resize("entries", 2 * settings.table);
  object.resize("counters", 2 * settings.table);
  object.resize("queues", std::max<std::size_t>(buckets, 1));
  return object;
}

XdpNic::XdpNic(std::vector<Device> devices, const SmartNicConfig& settings, std::size_t buckets)
    : devices_(std::move(devices)),
      buckets_(buckets),
      card_(settings.offload ? devices_.front().interface.index : 0),
      loaded_(devices_.size()) {
  for (std::size_t device = 0; device < devices_.size(); ++device) load(device, settings);
}

// The first device's program makes the maps that all share.
void XdpNic::load(std::size_t device, const SmartNicConfig& settings) {
  std::vector<std::pair<const char*, FileDescriptor*>> shared{
      {"entries", &entries_}, {"counters", &counters_}, {"queues", &queues_}};
  if (card_ == 0) shared.emplace_back("devices", &exits_);
  bpf::Object object = open_object(settings, buckets_);
  for (const auto& [name, map] : shared) {
    if (device != 0) object.share(name, *map);
  }
  object.load(card_ != 0 ? devices_[device].interface.index : 0);
  for (const auto& [name, map] : shared) *map = object.map(name);
  bpf::set(object.map("settings"), settings_of(device));
  fanout_ = object.program("follow_shim");
  loaded_[device].program = object.program("smartnic");
  if (card_ == 0) loaded_[device].sockets = object.map("sockets");
}

nic_settings XdpNic::settings_of(std::size_t device) const {
  const auto mtu_of = [](const Device& each) { return each.interface.mtu; };
  const std::size_t mtu = mtu_of(std::ranges::min(devices_, {}, mtu_of));
  nic_settings settings{.bucket_mask = static_cast<__u32>(std::max<std::size_t>(buckets_, 1) - 1),
                        .longest_frame = static_cast<__u32>(sizeof(EthernetHeader) + mtu),
                        .port = static_cast<__u32>(device),
                        .partner = static_cast<__u32>(devices_.size() - 1 - device),
                        .is_routed = static_cast<__u8>(is_routed()),
                        .feeds_af_xdp = static_cast<__u8>(devices_[device].port.type == "af_xdp")};
  std::memcpy(settings.mac, devices_[device].interface.mac.data(), sizeof(settings.mac));
  return settings;
}

void XdpNic::attach() {
  for (std::size_t i = 0; i < devices_.size(); ++i) attach_again(i, devices_[i].interface.index);
  obstacle_ = find_obstacle();  // Some drivers can redirect only once they have a program.
}

void XdpNic::attach_again(std::size_t device, int interface) {
  Loaded& loaded = loaded_[device];
  loaded.link = FileDescriptor(-1);
  loaded.link = bpf::attach_xdp(loaded.program, interface,
                                card_ != 0 ? XDP_FLAGS_HW_MODE : XDP_FLAGS_DRV_MODE);
  set_exit(device, interface);
}

// An update fails only if the device has just gone again, and then it should have no entry.
void XdpNic::on_link_change(PortId port, bool is_up) {
  if (card_ != 0) return;
  const std::uint32_t key = port;
  is_up ? bpf::update(exits_.get(), key, loaded_[port].interface) : bpf::erase(exits_.get(), &key);
}

void XdpNic::set_exit(std::size_t device, int interface) {
  loaded_[device].interface = interface;
  if (card_ == 0) bpf::write(exits_.get(), device, interface);
}

std::unique_ptr<BpfReta> XdpNic::make_reta() const {
  return std::make_unique<BpfReta>(buckets_, FileDescriptor::copy_of(queues_.get()),
                                   FileDescriptor::copy_of(fanout_.get()));
}

std::string XdpNic::obstacle_to_running() const {
  if (!obstacle_.empty() || !has_hidden_tags_.load(std::memory_order_relaxed)) return obstacle_;
  return "XDP would lose the VLAN tags that arrive as metadata and not inside the frame; for a "
         "veth, run `ethtool -K PEER txvlan off tx-vlan-stag-hw-insert off`";
}

std::string XdpNic::find_obstacle() const {
  if (!is_routed() && devices_.size() > (card_ != 0 ? 1U : 2U)) {
    return card_ != 0
               ? "a card can only send a frame back out of the port that it came in by"
               : "XDP can forward between at most two ports, unless the worker is a routed hop";
  }
  for (const auto& [port, interface] : devices_) {
    if (interface.strips_vlan_tags) {
      return port.says(fmt::format(
          "XDP would lose the VLAN tags that the device takes off; run `ethtool -K {} rxvlan off`",
          port.device));
    }
    if (card_ == 0 && !xdp::can_redirect_through(interface.index)) {
      return port.says(
          "XDP cannot forward through this device; that needs Linux 6.3 or later and, for a veth, "
          "`ethtool -K PEER gro on`");
    }
  }
  return {};
}

std::error_code XdpNic::write(const NicRule& rule) {
  nic_entry entry{.tag = rule.tag, .counter = NIC_TAG_ONLY};
  if (rule.action) describe(rule.key, *rule.action, entry);
  const auto key = std::bit_cast<nic_key>(rule.key);
  entry.seal = nic_seal(&key, &entry);
  return error_unless(bpf::update(entries_.get(), &key, &entry));
}

void XdpNic::describe(const NicKey& key, const NicAction& action, nic_entry& entry) const {
  const Tuple4& before = key.tuple;
  const Tuple4& after = action.rewritten;
  std::memcpy(entry.rewritten, &after, sizeof(entry.rewritten));
  entry.counter = action.counter;
  // Without a change the sums stay 0, so a checksum of 0 or 0xffff is left as it is.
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
    const std::array addresses{action.hop.next, devices_[action.hop.exit].interface.mac};
    entry.entry = action.hop.entry;
    entry.exit = action.hop.exit;
    std::memcpy(entry.ethernet, addresses.data(), sizeof(entry.ethernet));
  }
  entry.changes = sum_of(ip) | unsigned{sum_of(transport)} << 16U;
}

std::error_code XdpNic::erase(const NicKey& key) {
  return error_unless(bpf::erase(entries_.get(), &key) || errno == ENOENT);
}

std::optional<NicCount> XdpNic::read(std::uint32_t counter) {
  NicCount count;
  return bpf::look_up(counters_.get(), &counter, &count) ? std::optional(count) : std::nullopt;
}

}  // namespace flowshift
