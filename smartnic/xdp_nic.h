#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "smartnic/xdp_formats.h"
#include "smartnic/xdp_program.h"
#include "workers/bpf/bpf_reta.h"
#include "workers/bpf/interface.h"
#include "workers/host/port_config.h"

namespace flowshift {

// An XDP program on each device, in its driver or on its card, with one table for all.
class XdpNic final : public SmartNic {
 public:
  struct Device {
    PortConfig port;
    Interface interface;
  };

  // `buckets` is the size of the RETA, or 0. Throws std::system_error.
  XdpNic(std::vector<Device> devices, const SmartNicConfig& settings, std::size_t buckets);

  // The programs go when this object does, or its process. Throws std::system_error.
  void attach();
  std::unique_ptr<BpfReta> make_reta() const;
  // Any thread: a frame came with a VLAN tag that the program could not see.
  void note_hidden_vlan_tag() { has_hidden_tags_.store(true, std::memory_order_relaxed); }
  const FileDescriptor& program(std::size_t device) const { return programs_[device]; }

  std::string_view backend() const override { return card_ != 0 ? "xdp_offload" : "xdp"; }
  std::string obstacle_to_running() const override;
  bool can_make(const Hop& hop) const override { return card_ == 0 || hop.entry == hop.exit; }
  std::error_code write(const NicRule& rule) override;
  std::error_code erase(const NicKey& key) override;
  std::optional<NicCount> read(std::uint32_t counter) override;

 private:
  bool is_routed() const { return devices_.front().port.is_routed(); }
  std::string find_obstacle() const;
  void describe(const NicKey& key, const NicAction& action, xdp::Entry& entry) const;

  std::vector<Device> devices_;
  std::size_t buckets_;
  int card_;  // The interface that holds the maps, or 0 for the kernel.
  xdp::MapShapes shapes_;
  FileDescriptor entries_;
  FileDescriptor counters_;
  FileDescriptor queues_;
  std::vector<FileDescriptor> programs_;
  std::vector<FileDescriptor> links_;
  std::string obstacle_;
  std::atomic<bool> has_hidden_tags_{false};
};

}  // namespace flowshift
