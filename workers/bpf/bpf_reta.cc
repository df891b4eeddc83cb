#include "workers/bpf/bpf_reta.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "workers/bpf/bpf.h"
#include "workers/bpf/steering.bpf.h"
#include "workers/bpf/steering_abi.h"

namespace flowshift {

BpfReta::BpfReta(std::size_t buckets) : size_(buckets) {
  bpf::Object object(bpf::kSteeringObject);
  object.resize("queues", buckets);
  object.load();
  map_ = object.map("queues");
  settings_ = object.map("settings");
  priority_ports_ = object.map("priority_ports");
  program_ = object.program("steer_packet");
  frame_program_ = object.program("steer_frame");
  bpf::set(settings_, SteeringSettings{.bucket_mask = static_cast<__u32>(size_ - 1)});
}

void BpfReta::steer_priority(const PriorityPorts& ports, std::size_t queues) {
  for (std::uint32_t port = 0; port < PriorityPorts::kPorts; ++port) {
    if (ports.contains(port)) bpf::write(priority_ports_.get(), port, 1);
  }
  bpf::set(settings_, SteeringSettings{.bucket_mask = static_cast<__u32>(size_ - 1),
                                       .priority_offset = static_cast<__u32>(queues)});
}

bool BpfReta::write(std::span<const RetaEntry> entries) {
  bool written = true;
  for (const auto [bucket, queue] : entries)
    written = bpf::update(map_.get(), bucket, queue) && written;
  // The kernel steers and queues a packet in one RCU read-side section, and this call waits for all
  // that have begun. No fixed delay would do: a hypervisor can stop a CPU there for any time.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0) {
    usleep(10'000);  // Kernels with nohz_full refuse it.
  }
  return written;
}

}  // namespace flowshift
