#pragma once

#include <cstddef>
#include <span>

#include "workers/base/file_descriptor.h"
#include "workers/chain/priority_ports.h"
#include "workers/host/reta.h"

namespace flowshift {

// A redirection table in the kernel: an eBPF map, and the program that steers packets by it.
class BpfReta {
 public:
  // Every entry starts at queue 0. Throws std::system_error.
  explicit BpfReta(std::size_t buckets);
  // Of a map that a SmartNIC steers by, and a program that follows its choice.
  BpfReta(std::size_t buckets, FileDescriptor map, FileDescriptor program)
      : size_(buckets), map_(std::move(map)), program_(std::move(program)) {}

  std::size_t size() const { return size_; }
  // For a group of packet sockets, and for a tap.
  int program() const { return program_.get(); }
  int program_for_frames() const { return frame_program_.get(); }
  // For a group that has `queues` sockets, and then as many more for priority packets.
  // Throws std::system_error.
  void steer_priority(const PriorityPorts& ports, std::size_t queues);

  // Returns once every packet that an old entry steered is in its queue.
  bool write(std::span<const RetaEntry> entries);

 private:
  std::size_t size_;
  FileDescriptor map_{-1};
  FileDescriptor program_{-1};
  FileDescriptor frame_program_{-1};
  FileDescriptor settings_{-1};
  FileDescriptor priority_ports_{-1};
};

}  // namespace flowshift
