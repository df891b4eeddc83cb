// libbpf, as the worker uses it. What returns a descriptor throws std::system_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "workers/base/file_descriptor.h"

struct bpf_map;
struct bpf_object;

namespace flowshift::bpf {

// A compiled file of programs and maps. Its descriptors are copies, which outlast it.
class Object {
 public:
  explicit Object(std::span<const std::uint8_t> file);

  // Before load().
  void resize(const char* map, std::size_t entries);
  void share(const char* map, const FileDescriptor& existing);
  // `card` is the index of an interface that is to hold it in place of the kernel.
  void load(int card = 0);

  FileDescriptor map(const char* name) const;
  FileDescriptor program(const char* name) const;
  const bpf_object& get() const { return *object_; }

 private:
  bpf_map* find(const char* map) const;

  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
};

// Each is false, with errno set, if the kernel refuses.
bool update(int map, const void* key, const void* value);
bool look_up(int map, const void* key, void* value);
bool erase(int map, const void* key);
inline bool update(int map, std::uint32_t key, std::uint32_t value) {
  return update(map, &key, &value);
}

// As update(), but it throws std::system_error.
inline void write(int map, std::uint32_t key, std::uint32_t value) {
  ensure(update(map, key, value), "cannot write to an eBPF map");
}

// Of a map whose one entry holds the settings of a program. Throws std::system_error.
template <typename Settings>
void set(const FileDescriptor& map, const Settings& settings) {
  const std::uint32_t only_key = 0;
  ensure(update(map.get(), &only_key, &settings), "cannot write to an eBPF map");
}

// The program stays on the device until the result is closed, however the process ends. `mode` is
// one of XDP_FLAGS_MODES, or 0 for the best that the kernel has.
FileDescriptor attach_xdp(const FileDescriptor& program, int interface, unsigned mode = 0);

}  // namespace flowshift::bpf
