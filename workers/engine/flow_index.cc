#include "workers/engine/flow_index.h"

#include <algorithm>

namespace flowshift {

const std::array<FlowIndex::Bucket, FlowIndex::kBucketsPerSegment> FlowIndex::kEmptySegment{};
const FlowIndex::Bucket* const FlowIndex::kEmptyDirectory = kEmptySegment.data();

std::size_t FlowIndex::bytes_for(std::size_t keys, std::size_t indexes) {
  constexpr std::size_t kCrowding = 4;
  const std::size_t segments = kCrowding * keys / ((kSplitAt - kSplitSpread) / 2) + 2 * indexes;
  return segments * (kSegmentBytes + 2 * kCacheLine);
}

FlowIndex::FlowIndex(FlowMemory& memory)
    : directory_(reinterpret_cast<Bucket**>(memory.take_index(sizeof(Bucket*)))), memory_(&memory) {
  directory_[0] = reinterpret_cast<Bucket*>(memory.take_index(kSegmentBytes));
}

bool FlowIndex::insert(Tag tag, std::uint32_t value) {
  if (is_ripe(tag)) split(tag);
  Bucket* segment = segment_of(tag);
  if (size_of(segment) == kBucketsPerSegment * Bucket::kSlots) return false;
  place(segment, tag, value);
  return true;
}

// Segments fill in step, so each has a limit of its own, or many would split within one batch.
bool FlowIndex::is_ripe(Tag tag) const {
  Bucket* const segment = segment_of(tag);
  const std::uint64_t prefix = std::uint64_t{tag} >> (kTagBits - depth_of(segment));
  return size_of(segment) + prefix * 37 % kSplitSpread >= kSplitAt;
}

void FlowIndex::place(Bucket* segment, Tag tag, std::uint32_t value) {
  ++size_of(segment);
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
  --size_of(segment);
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
  Bucket* const old = segment_of(tag);
  const std::uint32_t old_depth = depth_of(old);
  if (old_depth == depth() && !double_directory()) return;
  auto* const fresh = reinterpret_cast<Bucket*>(memory_->take_index(kSegmentBytes));
  if (fresh == nullptr) return;
  ++segments_;

  const std::size_t half = std::size_t{1} << (depth() - old_depth - 1);
  std::fill_n(directory_ + directory_slot(tag) / (2 * half) * (2 * half) + half, half, fresh);

  std::array<Bucket, kBucketsPerSegment> before{};
  std::swap_ranges(before.begin(), before.end(), old);
  depth_of(old) = depth_of(fresh) = old_depth + 1;
  for (const Bucket& bucket : before) {
    for (unsigned i = 0; i < Bucket::kSlots; ++i) {
      if (bucket.tags[i] != 0) place(segment_of(bucket.tags[i]), bucket.tags[i], bucket.values[i]);
    }
  }
}

bool FlowIndex::double_directory() {
  const std::size_t size = std::size_t{2} << depth();
  // Only tags chosen to collide make a directory this much larger than what it points to.
  if (depth() == kMaxDepth || size > 16 * segments_) return false;
  auto* doubled = reinterpret_cast<Bucket**>(memory_->take_index(size * sizeof(Bucket*)));
  if (doubled == nullptr) return false;
  for (std::size_t i = 0; i < size; ++i) doubled[i] = directory_[i / 2];
  directory_ = doubled;
  --unused_bits_;
  return true;
}

}  // namespace flowshift
