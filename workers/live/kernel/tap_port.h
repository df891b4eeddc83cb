#pragma once

#include <cstddef>

#include "workers/live/kernel/kernel_port.h"
#include "workers/live/kernel/tap_device.h"

namespace flowshift {

// A `tap` port: the worker is the wire that one of the kernel's interfaces is plugged into.
class TapPort final : public KernelPort {
 public:
  // Throws std::system_error.
  TapPort(PortConfig config, TapDevice& device, const Interface& interface, const Shared& shared);

  std::size_t queue_depth() const override { return device_->queue_depth(); }
  MacAddress mac() const override;

  // The kernel does not report a tap's backlog.
  std::size_t backlog(QueueId /*queue*/) override { return 0; }
  // The kernel has received a frame by the time that its write returns.
  bool has_sent_all_but(CoreId /*core*/, std::uint64_t /*recent*/) override { return true; }
  LinkStatus probe() override;

 private:
  bool read(QueueId queue, Nanos now) override;
  std::size_t send(CoreId core, std::span<const Coalescer::Message> messages) override;

  TapDevice* device_;
};

}  // namespace flowshift
