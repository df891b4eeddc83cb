// The kernel's bpf() call. Those that return a descriptor throw std::system_error.
#pragma once

#include <linux/bpf.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/base/file_descriptor.h"

namespace flowshift::bpf {

struct MapShape {
  bpf_map_type type;
  std::size_t entries;
  std::size_t key_bytes = sizeof(std::uint32_t);
  std::size_t value_bytes = sizeof(std::uint32_t);
};

// `card`, here and below, is the index of an interface that is to hold it in place of the kernel.
FileDescriptor make_map(const MapShape& shape, int card = 0);

// Each is false, with errno set, if the kernel refuses.
bool update(const FileDescriptor& map, const void* key, const void* value);
bool look_up(const FileDescriptor& map, const void* key, void* value);
bool erase(const FileDescriptor& map, const void* key);
inline bool update(const FileDescriptor& map, std::uint32_t key, std::uint32_t value) {
  return update(map, &key, &value);
}

FileDescriptor load(bpf_prog_type type, std::span<const bpf_insn> instructions, int card = 0);
// The program stays on the device until the result is closed, however the process ends. `mode` is
// one of XDP_FLAGS_MODES, or 0 for the best that the kernel has.
FileDescriptor attach_xdp(const FileDescriptor& program, int interface, unsigned mode = 0);

}  // namespace flowshift::bpf
