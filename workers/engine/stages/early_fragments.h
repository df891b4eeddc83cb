#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/counter.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Fragments that came before their datagram's first, and so have no ports yet. They are few and
// wait briefly, so that a flood of them holds up nothing else (RFC 4787, REQ-14).
class EarlyFragments {
 public:
  static constexpr std::size_t kCapacity = 256;
  static constexpr Nanos kLongestWait = 200 * kMillisecond;

  struct Waiting {
    Packet packet;
    std::uint64_t datagram;
    FragmentPlace place;
    Millis arrival;  // In flow time.
  };

  EarlyFragments() { waiting_.reserve(kCapacity); }

  bool empty() const { return waiting_.empty(); }
  bool is_full() const { return waiting_.size() == kCapacity; }
  bool is_overdue(Millis now) const {
    return !empty() && time_since(waiting_.front().arrival, now) >= kLongestWait;
  }
  // For any thread.
  std::size_t size() const { return size_.get(); }

  void keep(const Waiting& fragment) {
    waiting_.push_back(fragment);
    size_.add();
  }

  Waiting take_oldest() {
    const Waiting oldest = waiting_.front();
    waiting_.erase(waiting_.begin());
    size_.subtract();
    return oldest;
  }

  // Hands over one datagram's fragments, oldest first.
  template <typename Take>
  void take_all_of(std::uint64_t datagram, Take take) {
    size_.subtract(std::erase_if(waiting_, [&](const Waiting& each) {
      if (each.datagram == datagram) take(each);
      return each.datagram == datagram;
    }));
  }

 private:
  std::vector<Waiting> waiting_;  // Oldest first.
  Counter size_;
};

}  // namespace flowshift
