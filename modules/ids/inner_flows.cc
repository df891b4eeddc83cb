#include "modules/ids/inner_flows.h"

#include "modules/ids/inspection.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kMostPerBucket = 16;
constexpr std::size_t kMostBuckets = BufferPool::kLargest / sizeof(Buffer);

}  // namespace

InnerFlows::Found InnerFlows::find(const AlertEnds& ends, std::uint32_t network_id) {
  if (tunnel_.inner_count >= buckets().size() && buckets().size() < kMostBuckets) grow();
  if (buckets().empty()) return {};
  sweep(buckets()[tunnel_.buckets_swept++ % buckets().size()]);

  Buffer& bucket = bucket_of(ends.tuple, network_id);
  for (Buffer* link = &bucket; !link->empty(); link = &session_in(*link).next_in_bucket) {
    Session& session = session_in(*link);
    const bool is_forward = session.ends == ends.tuple;
    if ((!is_forward && session.ends != ends.tuple.reversed()) ||
        session.protocol != ends.protocol || session.network != ends.network ||
        session.network_id != network_id) {
      continue;
    }
    if (!has_expired(session)) {
      return {.session = &session,
              .direction = is_forward ? Direction::kForward : Direction::kReply};
    }
    close_first(*link);
    break;
  }

  Buffer block{};
  if (tunnel_.inner_count == kMostBuckets * kMostPerBucket ||
      !buffers_.allocate(block, sizeof(Session), sizeof(Session))) {
    return {};
  }
  ++tunnel_.inner_count;
  Session& session = session_in(block);
  set_ends(session, ends);
  session.network_id = network_id;
  session.next_in_bucket = std::exchange(bucket, block);
  return {.session = &session, .direction = Direction::kForward};
}

void InnerFlows::close_all() {
  for (Buffer& bucket : buckets()) {
    while (!bucket.empty()) close_first(bucket);
  }
  buffers_.clear(tunnel_.inner_flows);
}

// The same for both directions.
Buffer& InnerFlows::bucket_of(const Tuple6& ends, std::uint32_t network_id) const {
  const std::uint64_t secret = visit_.detector.secret;
  const auto hash = [&](const Ipv6Address& address, Be16 port) {
    return mix(mix(address.high.value() ^ secret, address.low.value() ^ ~secret) ^ port.value(),
               secret + network_id);
  };
  const std::uint64_t both =
      hash(ends.source, ends.ports.source) + hash(ends.destination, ends.ports.destination);
  return buckets()[both % buckets().size()];
}

bool InnerFlows::has_expired(const Session& session) const {
  const Nanos limit =
      visit_.detector.timeouts.of(session.protocol, session.ends.ports.destination, session.tcp);
  return elapsed(session.last_seen, visit_.now) > limit;
}

void InnerFlows::grow() {
  const std::size_t size = *std::ranges::upper_bound(BufferPool::kSizes, tunnel_.inner_flows.size);
  Buffer old{};
  if (!buffers_.allocate(old, size, size)) return;
  std::swap(old, tunnel_.inner_flows);
  for (Buffer block : buffers_.items<Buffer>(old)) {
    while (!block.empty()) {
      Session& session = session_in(block);
      Buffer& bucket = bucket_of(session.ends, session.network_id);
      block = std::exchange(session.next_in_bucket, std::exchange(bucket, block));
    }
  }
  buffers_.clear(old);
}

void InnerFlows::sweep(Buffer& bucket) {
  for (Buffer* link = &bucket; !link->empty();) {
    Session& session = session_in(*link);
    if (has_expired(session)) {
      close_first(*link);
      continue;
    }
    if (is_idle(session, visit_.now)) trim_idle(visit_, session);
    link = &session.next_in_bucket;
  }
}

void InnerFlows::close_first(Buffer& link) {
  Session& session = session_in(link);
  close(visit_, session);
  Buffer block = std::exchange(link, session.next_in_bucket);
  buffers_.clear(block);
  --tunnel_.inner_count;
}

}  // namespace flowshift::ids
