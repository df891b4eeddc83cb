#pragma once

#include <atomic>
#include <cstddef>
#include <deque>

#include "workers/base/file_descriptor.h"
#include "workers/host/port_config.h"

namespace flowshift {

// The far end of a tap interface. One that did not exist lasts as long as this object.
class TapDevice {
 public:
  // Opens its first queue, unless it inherits them all, and brings it up. Throws PortError or
  // std::system_error.
  explicit TapDevice(PortConfig port);
  TapDevice(const TapDevice&) = delete;
  TapDevice& operator=(const TapDevice&) = delete;
  ~TapDevice();

  bool is_gone() const;
  // Makes it again, if somebody has deleted it. Throws as the constructor does.
  void open_again(std::size_t mtu);

  // False for a tap that was made beforehand without `multi_queue`.
  bool can_have_many_queues() const { return has_many_queues_; }
  // The eBPF program picks each frame's queue. Throws std::system_error.
  void use_queues(std::size_t count, int program);
  void use_one_queue() { use_queues(1, -1); }

  // See PortHandover.
  void let_go() { is_ours_ = false; }
  void take_over();

  std::size_t queue_count() const { return queues_.size(); }
  std::size_t queue_depth() const { return depth_; }
  int descriptor(std::size_t queue) const { return queues_[queue].get(); }

 private:
  void add_queue();
  void inherit_queues();
  void set_up();
  bool steer();

  PortConfig port_;
  bool has_many_queues_ = true;
  std::atomic<bool> is_ours_ = true;
  int program_ = -1;
  std::size_t depth_ = 0;
  std::deque<FileDescriptor> queues_;
};

}  // namespace flowshift
