#include "workers/bpf/bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cstring>

namespace flowshift::bpf {
namespace {

bpf_object* open_object(std::span<const std::uint8_t> file) {
  libbpf_set_print(nullptr);  // Its advice is for the program's author, not for an operator.
  bpf_object* object = bpf_object__open_mem(file.data(), file.size(), nullptr);
  ensure(object != nullptr, "cannot read an eBPF object");
  return object;
}

}  // namespace

Object::Object(std::span<const std::uint8_t> file)
    : object_(open_object(file), bpf_object__close) {}

bpf_map* Object::find(const char* map) const {
  bpf_map* found = bpf_object__find_map_by_name(object_.get(), map);
  ensure(found != nullptr, "cannot find an eBPF map");
  return found;
}

void Object::resize(const char* map, std::size_t entries) {
  checked(bpf_map__set_max_entries(find(map), entries), "cannot size an eBPF map");
}

void Object::share(const char* map, const FileDescriptor& existing) {
  checked(bpf_map__reuse_fd(find(map), existing.get()), "cannot share an eBPF map");
}

void Object::load(int card) {
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_.get()) bpf_map__set_ifindex(map, card);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    if (bpf_program__type(program) == BPF_PROG_TYPE_XDP) bpf_program__set_ifindex(program, card);
  }
  checked(bpf_object__load(object_.get()), "cannot load an eBPF program");
}

FileDescriptor Object::map(const char* name) const {
  return FileDescriptor::copy_of(bpf_map__fd(find(name)));
}

FileDescriptor Object::program(const char* name) const {
  return FileDescriptor::copy_of(
      bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name)));
}

bool update(int map, const void* key, const void* value) {
  return bpf_map_update_elem(map, key, value, BPF_ANY) == 0;
}

bool look_up(int map, const void* key, void* value) {
  return bpf_map_lookup_elem(map, key, value) == 0;
}

bool erase(int map, const void* key) { return bpf_map_delete_elem(map, key) == 0; }

FileDescriptor attach_xdp(const FileDescriptor& program, int interface, unsigned mode) {
  bpf_link_create_opts options;
  std::memset(&options, 0, sizeof(options));  // libbpf refuses padding that is not zero.
  options.sz = sizeof(options);
  options.flags = mode;
  return FileDescriptor(checked(bpf_link_create(program.get(), interface, BPF_XDP, &options),
                                "cannot attach an XDP program"));
}

}  // namespace flowshift::bpf
