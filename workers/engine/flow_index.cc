#include "workers/engine/flow_index.h"

#include <algorithm>

namespace flowshift {

std::size_t FlowIndex::bytes_for(std::size_t keys, std::size_t indexes) {
  constexpr std::size_t kCrowding = 4;
  const std::size_t segments = kCrowding * keys / (kSplitAt / 2) + 2 * indexes;
  return segments * (kSegmentBytes + 2 * kCacheLine);
}

FlowIndex::FlowIndex(FlowMemory& memory)
    : base_(reinterpret_cast<Bucket*>(memory.index_base())),
      directory_(reinterpret_cast<Segment*>(memory.take_index(sizeof(Segment)))),
      memory_(&memory) {
  const auto* first = reinterpret_cast<Bucket*>(memory.take_index(kSegmentBytes));
  directory_[0] = {.line = static_cast<std::uint64_t>(first - base_), .depth = 0};
}

bool FlowIndex::insert(Tag tag, std::uint32_t value) {
  if (segment_of(tag)->segment_size >= kSplitAt) split(tag);
  Bucket* segment = segment_of(tag);
  if (segment->segment_size == kBucketsPerSegment * Bucket::kSlots) return false;
  place(segment, tag, value);
  return true;
}

void FlowIndex::place(Bucket* segment, Tag tag, std::uint32_t value) {
  ++segment->segment_size;
  for (Tag at = tag;; ++at) {
    Bucket& bucket = segment[at % kBucketsPerSegment];
    if (const unsigned free = bucket.slots_with(0); free != 0) {
      bucket.tags[std::countr_zero(free)] = tag;
      bucket.values[std::countr_zero(free)] = value;
      return;
    }
    ++bucket.spilled;
  }
}

void FlowIndex::erase(Tag tag, std::uint32_t value) {
  Bucket* segment = segment_of(tag);
  --segment->segment_size;
  for (Tag at = tag;; ++at) {
    Bucket& bucket = segment[at % kBucketsPerSegment];
    for (unsigned slots = bucket.slots_with(tag); slots != 0; slots &= slots - 1) {
      if (bucket.values[std::countr_zero(slots)] == value) {
        bucket.tags[std::countr_zero(slots)] = 0;
        return;
      }
    }
    --bucket.spilled;
  }
}

// Without memory, the segment just goes on filling up.
void FlowIndex::split(Tag tag) {
  const Segment old = directory_[directory_slot(tag)];
  if (old.depth == depth_ && !double_directory()) return;
  const auto* fresh = reinterpret_cast<Bucket*>(memory_->take_index(kSegmentBytes));
  if (fresh == nullptr) return;
  ++segments_;

  const std::size_t half = std::size_t{1} << (depth_ - old.depth - 1);
  Segment* lower = directory_ + directory_slot(tag) / (2 * half) * (2 * half);
  const std::uint64_t depth = old.depth + 1U;
  std::fill_n(lower, half, Segment{.line = old.line, .depth = depth});
  std::fill_n(lower + half, half,
              Segment{.line = static_cast<std::uint64_t>(fresh - base_), .depth = depth});

  std::array<Bucket, kBucketsPerSegment> before{};
  std::swap_ranges(before.begin(), before.end(), buckets_of(old));
  for (const Bucket& bucket : before) {
    for (unsigned i = 0; i < Bucket::kSlots; ++i) {
      if (bucket.tags[i] != 0) place(segment_of(bucket.tags[i]), bucket.tags[i], bucket.values[i]);
    }
  }
}

bool FlowIndex::double_directory() {
  const std::size_t size = std::size_t{2} << depth_;
  // Only tags chosen to collide make a directory this much larger than what it points to.
  if (depth_ == kMaxDepth || size > 16 * segments_) return false;
  auto* doubled = reinterpret_cast<Segment*>(memory_->take_index(size * sizeof(Segment)));
  if (doubled == nullptr) return false;
  for (std::size_t i = 0; i < size; ++i) doubled[i] = directory_[i / 2];
  directory_ = doubled;
  ++depth_;
  return true;
}

const FlowIndex::Bucket& FlowIndex::next_in_rotation() {
  const Bucket& bucket = home_of(rotation_);
  if (++rotation_ % kBucketsPerSegment == 0) {
    const std::uint64_t span = std::uint64_t{1}
                               << (32U - directory_[directory_slot(rotation_)].depth);
    rotation_ = static_cast<Tag>(rotation_ - kBucketsPerSegment + span);
  }
  return bucket;
}

}  // namespace flowshift
