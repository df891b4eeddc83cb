#include "workers/bpf/bpf.h"

#include <sys/syscall.h>

#include <cstring>

namespace flowshift::bpf {
namespace {

// The kernel refuses a request unless every byte that `fill` leaves alone is zero.
template <typename Fill>
int call(bpf_cmd command, Fill fill) {
  bpf_attr request;
  std::memset(&request, 0, sizeof(request));
  fill(request);
  return static_cast<int>(syscall(SYS_bpf, command, &request, sizeof(request)));
}

std::uint64_t address_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

bool call_on_entry(bpf_cmd command, const FileDescriptor& map, const void* key, const void* value) {
  const auto describe = [&](bpf_attr& request) {
    request.map_fd = map.get();
    request.key = address_of(key);
    request.value = address_of(value);
  };
  return call(command, describe) == 0;
}

}  // namespace

FileDescriptor make_map(const MapShape& shape, int card) {
  const auto describe = [&](bpf_attr& request) {
    request.map_type = shape.type;
    request.key_size = shape.key_bytes;
    request.value_size = shape.value_bytes;
    request.max_entries = shape.entries;
    request.map_ifindex = card;
  };
  return FileDescriptor(checked(call(BPF_MAP_CREATE, describe), "cannot make an eBPF map"));
}

bool update(const FileDescriptor& map, const void* key, const void* value) {
  return call_on_entry(BPF_MAP_UPDATE_ELEM, map, key, value);
}

bool look_up(const FileDescriptor& map, const void* key, void* value) {
  return call_on_entry(BPF_MAP_LOOKUP_ELEM, map, key, value);
}

bool erase(const FileDescriptor& map, const void* key) {
  return call_on_entry(BPF_MAP_DELETE_ELEM, map, key, nullptr);
}

FileDescriptor load(bpf_prog_type type, std::span<const bpf_insn> instructions, int card) {
  const auto describe = [&](bpf_attr& request) {
    request.prog_ifindex = card;
    request.prog_type = type;
    request.insns = address_of(instructions.data());
    request.insn_cnt = instructions.size();
    request.license = address_of("");
  };
  return FileDescriptor(checked(call(BPF_PROG_LOAD, describe), "cannot load an eBPF program"));
}

FileDescriptor attach_xdp(const FileDescriptor& program, int interface, unsigned mode) {
  const auto describe = [&](bpf_attr& request) {
    request.link_create.prog_fd = program.get();
    request.link_create.target_ifindex = interface;
    request.link_create.attach_type = BPF_XDP;
    request.link_create.flags = mode;
  };
  return FileDescriptor(checked(call(BPF_LINK_CREATE, describe), "cannot attach an XDP program"));
}

}  // namespace flowshift::bpf
