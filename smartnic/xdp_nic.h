#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "smartnic/nic_abi.h"
#include "workers/bpf/bpf.h"
#include "workers/bpf/bpf_reta.h"
#include "workers/bpf/interface.h"
#include "workers/host/port_config.h"

namespace flowshift {

// Moves the frame's start past its shim, and returns the tag. Only somebody who detaches the
// program can make a frame come without one.
inline std::uint32_t take_shim(std::span<std::uint8_t>& frame) {
  nic_shim shim{};
  if (frame.size() < sizeof(shim) + sizeof(EthernetHeader)) return 0;
  std::memcpy(&shim, frame.data(), sizeof(shim));
  if (shim.type != Be16{NIC_SHIM_TYPE}.raw()) return 0;
  frame = frame.subspan(sizeof(shim));
  return shim.tag;
}

// An XDP program on each device, in its driver or on its card, with one table for all.
class XdpNic final : public SmartNic {
 public:
  struct Device {
    PortConfig port;
    Interface interface;
  };

  // The program and its maps at their sizes, before they are loaded.
  static bpf::Object open_object(const SmartNicConfig& settings, std::size_t buckets);

  // `buckets` is the size of the RETA, or 0. Throws std::system_error.
  XdpNic(std::vector<Device> devices, const SmartNicConfig& settings, std::size_t buckets);

  // The programs go when this object does, or its process. Throws std::system_error.
  void attach();
  // For a device that was made again. It needs no privilege.
  void attach_again(std::size_t device, int interface);
  // Makes frames for that device leave by `interface`. Attaching calls it.
  void set_exit(std::size_t device, int interface);
  std::unique_ptr<BpfReta> make_reta() const;
  // Any thread: a frame came with a VLAN tag that the program could not see.
  void note_hidden_vlan_tag() { has_hidden_tags_.store(true, std::memory_order_relaxed); }
  const FileDescriptor& program(std::size_t device) const { return loaded_[device].program; }
  // For an af_xdp port, whose sockets then get the frames that are passed up.
  int socket_map(std::size_t device) const { return loaded_[device].sockets.get(); }

  std::string_view backend() const override { return card_ != 0 ? "xdp_offload" : "xdp"; }
  std::string obstacle_to_running() const override;
  bool can_make(const Hop& hop) const override { return card_ == 0 || hop.entry == hop.exit; }
  void on_link_change(PortId port, bool is_up) override;
  std::error_code write(const NicRule& rule) override;
  std::error_code erase(const NicKey& key) override;
  std::optional<NicCount> read(std::uint32_t counter) override;

 private:
  struct Loaded {
    FileDescriptor program{-1};
    FileDescriptor sockets{-1};
    FileDescriptor link{-1};
    int interface = 0;
  };

  void load(std::size_t device, const SmartNicConfig& settings);
  nic_settings settings_of(std::size_t device) const;
  bool is_routed() const { return devices_.front().port.is_routed(); }
  std::string find_obstacle() const;
  void describe(const NicKey& key, const NicAction& action, nic_entry& entry) const;

  std::vector<Device> devices_;
  std::size_t buckets_;
  int card_;  // The interface that holds the maps, or 0 for the kernel.
  FileDescriptor entries_{-1};
  FileDescriptor counters_{-1};
  FileDescriptor queues_{-1};
  FileDescriptor exits_{-1};
  FileDescriptor fanout_{-1};
  std::vector<Loaded> loaded_;
  std::string obstacle_;
  std::atomic<bool> has_hidden_tags_{false};
};

}  // namespace flowshift
