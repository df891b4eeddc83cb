// What a packet pays on its way up the hierarchy: its class's limit, its subscriber's bucket, its
// group's, and the port's.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "modules/qos/hierarchy.h"
#include "workers/net/line.h"

namespace flowshift::qos {

// What it takes of the subscriber's line: with both tags, padding, checksum, preamble and gap.
inline std::uint32_t wire_bytes(const Packet& packet) {
  constexpr std::uint32_t kShortest = 60;
  constexpr std::uint32_t kLongest = 1U << 18U;
  constexpr std::uint32_t kOverhead = 24;
  const std::uint32_t payload = elapsed(packet.layout.network_offset, packet.wire_length);
  return std::min(std::max<std::uint32_t>(payload, kShortest - sizeof(TaggedHeader)), kLongest) +
         sizeof(TaggedHeader) + kOverhead;
}

// One core's charges to one lane, at one time.
class TokenCharge {
 public:
  TokenCharge(const Hierarchy& hierarchy, Lane& lane, CoreId core, Nanos now)
      : hierarchy_(&hierarchy), pipe_(&hierarchy.pipe(lane)), lane_(&lane), now_(now), core_(core) {
    if (pipe_->has_limits) renew_credit();
  }

  // For a packet that finds its lane idle. It pays every level, or none.
  bool pay_at_once(std::uint8_t its_class, std::uint32_t bytes) {
    if (!has_credit(its_class) || pipe_->rate.ready_at(lane_->full_at, bytes) > now_) return false;
    const auto& [group, port, shed_limit] = hierarchy_->subport(*lane_);
    if (group != nullptr && !group->try_take(core_, bytes, now_)) return false;
    if (port != nullptr && !port->try_take(core_, bytes, now_)) {
      if (group != nullptr) group->give_back(core_, bytes);
      return false;
    }
    pay_own(its_class, bytes);
    return true;
  }

  // Takes the lane's next packet up as many levels as it can, and sets when the lane is due. True
  // if that packet may go now.
  bool pay_next(const Store& store) {
    using enum Lane::Level;
    Lane& lane = *lane_;
    if (lane.due > now_) return false;
    if (lane.level == kPaid) return true;
    if (lane.level == kOwn && !choose_class()) return false;
    const Store::Queue& queue = lane.queues[lane.chosen];
    const std::uint32_t bytes = wire_bytes(store.front(queue));
    if (lane.level == kOwn) {
      if (!wait_until(pipe_->rate.ready_at(lane.full_at, bytes))) return false;
      pay_own(lane.chosen, bytes);
      lane.level = lane.prepaid >= bytes ? kPaid : kGroup;
    }
    if (lane.level == kGroup) {
      // A turn is for bytes, not for a packet, or small packets would get less than their share.
      const std::uint64_t waiting = std::uint64_t{bytes} * queue.size;
      refund();
      lane.prepaid = std::max<std::uint32_t>(std::min<std::uint64_t>(waiting, pipe_->turn), bytes);
      if (!wait_for_turn(hierarchy_->subport(lane).group, kPort)) return false;
    }
    if (lane.level == kPort) wait_for_turn(hierarchy_->subport(lane).port, kPaid);
    lane.prepaid -= bytes;
    return lane.due <= now_;
  }

  // Gives back what is left of the lane's turn.
  void refund() {
    const Subport& subport = hierarchy_->subport(*lane_);
    const std::uint32_t bytes = std::exchange(lane_->prepaid, 0);
    if (subport.group != nullptr) subport.group->give_back(core_, bytes);
    if (subport.port != nullptr) subport.port->give_back(core_, bytes);
  }

 private:
  // A packet of another class may come meanwhile, and nothing takes a lane out of the wheel.
  static constexpr Nanos kLongestWaitForCredit = kMillisecond;

  // Credit does not carry over to the next period, but a debt does.
  void renew_credit() {
    const auto period = static_cast<std::uint16_t>(now_ / hierarchy_->period());
    const auto passed = static_cast<std::uint16_t>(period - lane_->period);
    // Another core's clock may have been a little ahead.
    if (passed == 0 || passed == 0xffff) return;
    lane_->period = period;
    for (std::size_t i = 0; i < kClasses; ++i) {
      lane_->spent[i] = elapsed(std::uint64_t{passed} * pipe_->limits[i], lane_->spent[i]);
    }
  }

  bool has_credit(std::size_t its_class) const {
    return pipe_->limits[its_class] == 0 || lane_->spent[its_class] < pipe_->limits[its_class];
  }

  bool choose_class() {
    for (unsigned left = lane_->filled; left != 0; left &= left - 1) {
      lane_->chosen = static_cast<std::uint8_t>(std::countr_zero(left));
      if (has_credit(lane_->chosen)) return true;
    }
    const Nanos period = hierarchy_->period();
    lane_->due = now_ + std::min(period - now_ % period, kLongestWaitForCredit);
    return false;
  }

  void pay_own(std::size_t its_class, std::uint32_t bytes) {
    lane_->full_at = pipe_->rate.after_taking(lane_->full_at, bytes, now_);
    if (pipe_->limits[its_class] != 0) lane_->spent[its_class] += bytes;
  }

  // True if that time has come.
  bool wait_until(Nanos time) {
    lane_->due = std::max(lane_->due, time);
    return lane_->due <= now_;
  }

  // A lane asks for one turn at a time, so those that share a bucket are served in rounds.
  bool wait_for_turn(SharedBucket* bucket, Lane::Level next) {
    lane_->level = next;
    return bucket == nullptr || wait_until(bucket->reserve(core_, lane_->prepaid, now_));
  }

  const Hierarchy* hierarchy_;
  const Pipe* pipe_;
  Lane* lane_;
  Nanos now_;
  CoreId core_;
};

}  // namespace flowshift::qos
