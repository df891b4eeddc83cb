// Where TCP bytes wait for the hole before them to be filled.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "modules/ids/stream/payload.h"
#include "workers/base/number_pool.h"
#include "workers/base/reservation.h"

namespace flowshift::ids {

// Sequence numbers wrap (RFC 9293, section 3.4).
using Sequence = std::uint32_t;
constexpr bool precedes(Sequence a, Sequence b) { return static_cast<std::int32_t>(a - b) < 0; }

// Counts from 1, so that zeroed state holds no page.
using PageNumber = std::uint32_t;

// An aligned stretch of sequence space. However small the segments, a window takes no more pages.
struct alignas(kCacheLine) Page {
  static constexpr std::uint32_t kSize = 2048;

  // The first offset from `from` on that is filled, or that is not; kSize if there is none.
  std::uint32_t find(bool is_filled, std::uint32_t from) const;
  // Leaves the bytes that are already there.
  void fill(std::uint32_t offset, Bytes data);
  bool contradicts(std::uint32_t offset, Bytes data) const;

  Sequence start;
  PageNumber next;
  std::array<std::uint64_t, kSize / 64> filled;
  std::array<std::uint8_t, kSize> bytes;
};

// Shared by all cores, and lock-free. A page takes memory only once it has been used.
class PagePool {
 public:
  explicit PagePool(std::size_t bytes);

  Page& operator[](PageNumber number) const { return pages_.data<Page>()[number - 1]; }

  // 0 if there is none left.
  PageNumber take();
  void give_back(PageNumber number) { numbers_.give_back(number - 1); }

 private:
  Reservation pages_;
  NumberPool numbers_;
};

// One direction's pages, in order. It is flow state: zeroed at first, and it must be cleared.
class HeldBytes {
 public:
  struct Run {
    Sequence start;
    Bytes bytes;
  };

  bool empty() const { return first_ == 0; }

  // The first copy of a byte stays. False if the pool ran out.
  bool store(Sequence start, Bytes bytes, PagePool& pool);
  bool contradicts(Sequence start, Bytes bytes, const PagePool& pool) const;
  // The first byte from `start` on that is not held.
  Sequence end_of_run(Sequence start, const PagePool& pool) const;
  // The bytes from 0 on, which must all be held.
  void copy_to(std::span<std::uint8_t> target, const PagePool& pool) const;
  // The first bytes at or after `from`, valid until the next call. It frees the pages before them.
  std::optional<Run> first_from(Sequence from, PagePool& pool);
  void clear(PagePool& pool);

 private:
  // The last page that starts at or before `sequence`, or 0.
  PageNumber page_before(Sequence sequence, const PagePool& pool) const;
  void free_first(PagePool& pool);

  PageNumber first_;
  PageNumber last_;
};

}  // namespace flowshift::ids
