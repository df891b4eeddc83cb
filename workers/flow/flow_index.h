// One shard's map from hashes to flow numbers.
//
// It grows by extendible hashing: a directory, indexed by a hash's leading bits, points to 4 KiB
// segments, and a full segment splits in two. So memory follows the number of flows, and no insert
// moves more than one segment. Inside a segment, a hash's low bits pick a cache-line bucket, and a
// full bucket spills into the next.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "workers/base/reservation.h"
#include "workers/flow/flow_memory.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace flowshift {

class FlowIndex {
 public:
  // Never 0, which marks a free slot.
  using Tag = std::uint32_t;
  static Tag tag_of(std::uint64_t hash) { return static_cast<Tag>(hash) | kBucketsPerSegment; }

  struct alignas(kCacheLine) Bucket {
    static constexpr unsigned kSlots = 7;

    std::array<Tag, kSlots> tags;
    std::uint32_t spilled;  // Entries that found this bucket full and lie further on.
    std::array<std::uint32_t, kSlots> values;

    // A bit for each slot that holds `tag`.
    unsigned slots_with(Tag tag) const {
#ifdef __SSE2__
      const __m128i wanted = _mm_set1_epi32(static_cast<int>(tag));
      const auto* lanes = reinterpret_cast<const __m128i*>(this);
      const __m128i equal =
          _mm_packs_epi32(_mm_cmpeq_epi32(lanes[0], wanted), _mm_cmpeq_epi32(lanes[1], wanted));
      return static_cast<unsigned>(_mm_movemask_epi8(_mm_packs_epi16(equal, equal))) & 0x7fU;
#else
      unsigned slots = 0;
      for (unsigned i = 0; i < kSlots; ++i) slots |= unsigned{tags[i] == tag} << i;
      return slots;
#endif
    }
  };

  static constexpr std::size_t kMostPerSegment = std::size_t{64} * Bucket::kSlots;

  // Address space that `keys` keys in `indexes` indexes are sure to fit, with room for flows to
  // crowd one shard after another.
  static std::size_t bytes_for(std::size_t keys, std::size_t indexes);

  explicit FlowIndex(FlowMemory& memory);
  // It takes no memory, and allows only lookups until another is put in its place.
  struct Placeholder {};
  FlowIndex(FlowMemory& memory, Placeholder /*tag*/)
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
      : directory_(const_cast<Bucket**>(&kEmptyDirectory)), memory_(&memory) {}

  FlowMemory& memory() const { return *memory_; }
  // Finds buckets. One that is kept while the index grows may lead to the wrong bucket, though
  // always to one of this index. The default one is of an empty index.
  class View {
   public:
    View() = default;
    View(const Bucket* const* directory, std::uint32_t unused_bits)
        : directory_(directory), unused_bits_(unused_bits) {}

    const Bucket& bucket_of(Tag tag) const {
      return directory_[std::uint64_t{tag} >> unused_bits_][tag % kBucketsPerSegment];
    }

    // The same, but a directory of one slot is copied to `room`. Many such then share a cache line.
    View packed_into(const Bucket*& room) const {
      if (unused_bits_ != kTagBits) return *this;
      room = directory_[0];
      return {&room, kTagBits};
    }

   private:
    const Bucket* const* directory_ = &kEmptyDirectory;
    std::uint32_t unused_bits_ = kTagBits;
  };
  View view() const { return {directory_, unused_bits_}; }

  // The bucket that a full one spills into.
  static const Bucket& next_after(const Bucket& bucket, Tag tag) {
    return (tag + 1) % kBucketsPerSegment != 0 ? (&bucket)[1]
                                               : *(&bucket - (kBucketsPerSegment - 1));
  }

  // Offers each value stored under `tag` to `accept`, until it takes one.
  template <typename Accept>
  bool find(Tag tag, Accept accept) const {
    const Bucket* segment = segment_of(tag);
    for (std::size_t step = 0; step < kBucketsPerSegment; ++step) {
      const Bucket& bucket = segment[(tag + step) % kBucketsPerSegment];
      for (unsigned slots = bucket.slots_with(tag); slots != 0; slots &= slots - 1) {
        if (accept(bucket.values[std::countr_zero(slots)])) return true;
      }
      if (bucket.spilled == 0) break;
    }
    return false;
  }

  // False if there is no room left.
  bool insert(Tag tag, std::uint32_t value);
  void erase(Tag tag, std::uint32_t value);

  // Goes round all buckets, one per call, whatever is inserted or erased meanwhile.
  const Bucket& next_in_rotation() {
    return view().bucket_of(std::exchange(rotation_, further(rotation_, 1)));
  }
  // What that will return after fewer than 64 other calls, if nothing is inserted meanwhile.
  const Bucket& later_in_rotation(unsigned calls) const {
    return view().bucket_of(further(rotation_, calls));
  }
  // The buckets of the segment at `cursor`, which moves on to the next. It begins and ends at 0.
  std::span<const Bucket> next_segment(Tag& cursor) const {
    return {segment_of(std::exchange(cursor, further(cursor, kBucketsPerSegment))),
            kBucketsPerSegment};
  }
  std::size_t bucket_count() const { return segments_ * kBucketsPerSegment; }

 private:
  static constexpr std::uint32_t kBucketsPerSegment = 64;
  static_assert(kMostPerSegment == std::size_t{kBucketsPerSegment} * Bucket::kSlots);
  static constexpr std::size_t kSegmentBytes = kBucketsPerSegment * sizeof(Bucket);
  static constexpr std::uint32_t kSplitAt = kBucketsPerSegment * 5;
  static constexpr std::uint32_t kSplitSpread = kBucketsPerSegment * 3 / 2;
  static constexpr unsigned kTagBits = 32;
  static constexpr unsigned kMaxDepth = 24;

  static const std::array<Bucket, kBucketsPerSegment> kEmptySegment;
  static const Bucket* const kEmptyDirectory;

  // There is one for each slot of the directory, and they lie behind it. So an insert reads no
  // other line of the segment than its bucket.
  struct SegmentInfo {
    std::uint16_t size;   // Only in the first of the slots that point to the segment.
    std::uint16_t depth;  // So many leading bits are common to all its tags.
  };
  SegmentInfo* infos() const {
    return reinterpret_cast<SegmentInfo*>(directory_ + (std::size_t{1} << depth()));
  }
  std::uint32_t depth_at(Tag tag) const { return infos()[directory_slot(tag)].depth; }
  std::size_t first_slot(Tag tag) const {
    const std::uint32_t spare_bits = depth() - depth_at(tag);
    return directory_slot(tag) >> spare_bits << spare_bits;
  }
  std::uint16_t& size_at(Tag tag) const { return infos()[first_slot(tag)].size; }
  Bucket** take_directory(std::size_t slots);

  std::uint32_t depth() const { return kTagBits - unused_bits_; }
  std::size_t directory_slot(Tag tag) const { return std::uint64_t{tag} >> unused_bits_; }
  Bucket* segment_of(Tag tag) const { return directory_[directory_slot(tag)]; }

  Tag further(Tag at, unsigned buckets) const {
    if (at % kBucketsPerSegment + buckets < kBucketsPerSegment) return at + buckets;
    const std::uint64_t span = std::uint64_t{1} << (kTagBits - depth_at(at));
    return static_cast<Tag>(at + buckets - kBucketsPerSegment + span);
  }

  void place(Tag tag, std::uint32_t value);
  bool should_split(Tag tag) const;
  void split(Tag tag);
  bool double_directory();

  Bucket** directory_ = nullptr;
  FlowMemory* memory_;
  std::uint32_t unused_bits_ = kTagBits;  // By the directory.
  std::uint32_t segments_ = 1;
  Tag rotation_ = 0;  // A segment in the leading bits, and a bucket in the low ones.
};

}  // namespace flowshift
