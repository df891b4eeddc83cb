#include "workers/bpf/bpf_reta.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>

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
