#include "workers/flow/flow_index.h"

#include <algorithm>

namespace flowshift {

const std::array<FlowIndex::Bucket, FlowIndex::kBucketsPerSegment> FlowIndex::kEmptySegment{};
const FlowIndex::Bucket* const FlowIndex::kEmptyDirectory = kEmptySegment.data();

std::size_t FlowIndex::bytes_for(std::size_t keys, std::size_t indexes) {
  constexpr std::size_t kCrowding = 4;
  const std::size_t segments = kCrowding * keys / ((kSplitAt - kSplitSpread) / 2) + 2 * indexes;
  return segments * (kSegmentBytes + 3 * kCacheLine);
}

FlowIndex::FlowIndex(FlowMemory& memory) : memory_(&memory) {
  directory_ = take_directory(1);
  directory_[0] = reinterpret_cast<Bucket*>(memory.take_index(kSegmentBytes));
}

FlowIndex::Bucket** FlowIndex::take_directory(std::size_t slots) {
  return reinterpret_cast<Bucket**>(
      memory_->take_index(slots * (sizeof(Bucket*) + sizeof(SegmentInfo))));
}

bool FlowIndex::insert(Tag tag, std::uint32_t value) {
  if (should_split(tag)) split(tag);
  if (size_at(tag) == kBucketsPerSegment * Bucket::kSlots) return false;
  place(tag, value);
  return true;
}

// Segments fill at the same rate, so each gets a different limit. Otherwise many would split within
// one batch.
bool FlowIndex::should_split(Tag tag) const {
  const std::uint64_t prefix = std::uint64_t{tag} >> (kTagBits - depth_at(tag));
  return size_at(tag) + prefix * 37 % kSplitSpread >= kSplitAt;
}

void FlowIndex::place(Tag tag, std::uint32_t value) {
  Bucket* segment = segment_of(tag);
  ++size_at(tag);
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
  --size_at(tag);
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
  const std::uint32_t old_depth = depth_at(tag);
  if (old_depth == depth() && !double_directory()) return;
  auto* const fresh = reinterpret_cast<Bucket*>(memory_->take_index(kSegmentBytes));
  if (fresh == nullptr) return;
  ++segments_;

  const std::size_t half = std::size_t{1} << (depth() - old_depth - 1);
  const std::size_t first = first_slot(tag);
  std::fill_n(directory_ + first + half, half, fresh);
  std::fill_n(infos() + first, 2 * half,
              SegmentInfo{.depth = static_cast<std::uint16_t>(old_depth + 1)});

  std::array<Bucket, kBucketsPerSegment> before{};
  std::swap_ranges(before.begin(), before.end(), old);
  for (const Bucket& bucket : before) {
    for (unsigned i = 0; i < Bucket::kSlots; ++i) {
      if (bucket.tags[i] != 0) place(bucket.tags[i], bucket.values[i]);
    }
  }
}

bool FlowIndex::double_directory() {
  const std::size_t size = std::size_t{2} << depth();
  // Only tags chosen to collide make a directory this much larger than what it points to.
  if (depth() == kMaxDepth || size > 16 * segments_) return false;
  Bucket** doubled = take_directory(size);
  if (doubled == nullptr) return false;
  for (std::size_t i = 0; i < size; ++i) doubled[i] = directory_[i / 2];
  const SegmentInfo* const old_infos = infos();
  directory_ = doubled;
  --unused_bits_;
  for (std::size_t i = 0; i < size; ++i) infos()[i] = old_infos[i / 2];
  return true;
}

}  // namespace flowshift
