#include "workers/bpf/bpf_reta.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <system_error>

#include "workers/bpf/bpf.h"
#include "workers/bpf/rss_program.h"

namespace flowshift {

BpfReta::BpfReta(std::size_t buckets)
    : size_(buckets),
      map_(bpf::make_map({.type = BPF_MAP_TYPE_ARRAY, .entries = buckets})),
      program_(bpf::load(BPF_PROG_TYPE_SOCKET_FILTER,
                         rss_program(map_.get(), buckets, PacketStart::kNetwork))) {}

FileDescriptor BpfReta::program_for_frames() const {
  return bpf::load(BPF_PROG_TYPE_SOCKET_FILTER,
                   rss_program(map_.get(), size_, PacketStart::kEthernet));
}

FileDescriptor BpfReta::program_with_priority(const PriorityPorts& ports,
                                              std::size_t queues) const {
  std::vector<std::uint8_t> flags(PriorityPorts::kPorts);
  for (std::size_t port = 0; port < flags.size(); ++port)
    flags[port] = ports.contains(port) ? 1 : 0;
  const FileDescriptor map =
      bpf::make_map({.type = BPF_MAP_TYPE_ARRAY, .entries = 1, .value_bytes = flags.size()});
  if (const std::uint32_t key = 0; !bpf::update(map, &key, flags.data()))
    throw std::system_error(errno, std::generic_category(), "cannot write to an eBPF map");
  const PrioritySteering steering{.map_descriptor = map.get(), .offset = queues};
  return bpf::load(BPF_PROG_TYPE_SOCKET_FILTER,
                   rss_program(map_.get(), size_, PacketStart::kNetwork, steering));
}

bool BpfReta::write(std::span<const RetaEntry> entries) {
  bool written = true;
  for (const auto [bucket, queue] : entries) written = bpf::update(map_, bucket, queue) && written;
  // The kernel steers and queues a packet in one RCU read-side section, and this call waits for all
  // that have begun. No fixed delay would do: a hypervisor can stop a CPU there for any time.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0) {
    usleep(10'000);  // Kernels with nohz_full refuse it.
  }
  return written;
}

}  // namespace flowshift
