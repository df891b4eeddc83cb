#include "workers/live/kernel/bpf_reta.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <cstring>

#include "workers/live/kernel/rss_program.h"

namespace flowshift {
namespace {

// The kernel refuses a request unless every byte that `fill` leaves alone is zero.
template <typename Fill>
int bpf(bpf_cmd command, Fill fill) {
  bpf_attr request;
  std::memset(&request, 0, sizeof(request));
  fill(request);
  return static_cast<int>(syscall(SYS_bpf, command, &request, sizeof(request)));
}

std::uint64_t address_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

int create_map(std::size_t buckets) {
  return bpf(BPF_MAP_CREATE, [&](bpf_attr& request) {
    request.map_type = BPF_MAP_TYPE_ARRAY;
    request.key_size = request.value_size = sizeof(std::uint32_t);
    request.max_entries = buckets;
  });
}

int load_program(const std::vector<bpf_insn>& instructions) {
  return bpf(BPF_PROG_LOAD, [&](bpf_attr& request) {
    request.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    request.insns = address_of(instructions.data());
    request.insn_cnt = instructions.size();
    request.license = address_of("");
  });
}

}  // namespace

BpfReta::BpfReta(std::size_t buckets)
    : size_(buckets),
      map_(checked(create_map(buckets), "cannot make an eBPF map")),
      program_(
          checked(load_program(rss_program(map_.get(), buckets)), "cannot load an eBPF program")) {}

bool BpfReta::write(std::span<const RetaEntry> entries) {
  bool written = true;
  for (const RetaEntry& entry : entries) {
    const std::uint32_t bucket = entry.bucket;
    const std::uint32_t queue = entry.queue;
    const auto update = [&](bpf_attr& request) {
      request.map_fd = map_.get();
      request.key = address_of(&bucket);
      request.value = address_of(&queue);
    };
    if (bpf(BPF_MAP_UPDATE_ELEM, update) != 0) written = false;
  }
  // The kernel steers and queues a packet in one RCU read-side section, and this call waits for all
  // that have begun. No fixed delay would do: a hypervisor can stop a CPU there for any time.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0) {
    usleep(10'000);  // Kernels with nohz_full refuse it.
  }
  return written;
}

}  // namespace flowshift
