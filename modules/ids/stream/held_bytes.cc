#include "modules/ids/stream/held_bytes.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace flowshift::ids {
namespace {

// Takes from `bytes` the part that lies in the page of `start`.
Bytes take_piece(Sequence start, Bytes& bytes) {
  const std::size_t room = Page::kSize - start % Page::kSize;
  const Bytes piece = bytes.first(std::min(room, bytes.size()));
  bytes = bytes.subspan(piece.size());
  return piece;
}

constexpr Sequence page_start(Sequence sequence) { return sequence - sequence % Page::kSize; }

}  // namespace

std::uint32_t Page::find(bool is_filled, std::uint32_t from) const {
  for (; from < kSize; from = from - from % 64 + 64) {
    const std::uint64_t word = (is_filled ? filled[from / 64] : ~filled[from / 64]) >> from % 64;
    if (word != 0) return from + std::countr_zero(word);
  }
  return kSize;
}

void Page::fill(std::uint32_t offset, Bytes data) {
  const std::uint32_t end = offset + data.size();
  for (std::uint32_t from = find(false, offset); from < end;) {
    const std::uint32_t to = std::min(find(true, from), end);
    std::ranges::copy(data.subspan(from - offset, to - from), &bytes[from]);
    from = find(false, to);
  }
  for (std::uint32_t from = offset; from < end;) {
    const std::uint32_t count = std::min(64 - from % 64, end - from);
    filled[from / 64] |= ~std::uint64_t{0} >> (64 - count) << from % 64;
    from += count;
  }
}

bool Page::contradicts(std::uint32_t offset, Bytes data) const {
  const std::uint32_t end = offset + data.size();
  for (std::uint32_t from = find(true, offset); from < end;) {
    const std::uint32_t to = std::min(find(false, from), end);
    const Bytes offered = data.subspan(from - offset, to - from);
    if (!std::equal(offered.begin(), offered.end(), &bytes[from])) return true;
    from = find(true, to);
  }
  return false;
}

PagePool::PagePool(std::size_t bytes) : pages_(bytes), numbers_(bytes / sizeof(Page)) {}

PageNumber PagePool::take() {
  const auto number = numbers_.take();
  return number ? *number + 1 : 0;
}

PageNumber HeldBytes::page_before(Sequence sequence, const PagePool& pool) const {
  // What follows a loss comes in order, so the last page is the likeliest.
  if (empty() || !precedes(sequence, pool[last_].start)) return last_;
  PageNumber found = 0;
  for (PageNumber each = first_; each != 0 && !precedes(sequence, pool[each].start);) {
    found = std::exchange(each, pool[each].next);
  }
  return found;
}

bool HeldBytes::store(Sequence start, Bytes bytes, PagePool& pool) {
  while (!bytes.empty()) {
    PageNumber number = page_before(start, pool);
    if (number == 0 || pool[number].start != page_start(start)) {
      PageNumber& link = number == 0 ? first_ : pool[number].next;
      number = pool.take();
      if (number == 0) return false;
      Page& page = pool[number];
      page.start = page_start(start);
      page.filled = {};
      page.next = std::exchange(link, number);
      if (page.next == 0) last_ = number;
    }
    const Bytes piece = take_piece(start, bytes);
    pool[number].fill(start % Page::kSize, piece);
    start += piece.size();
  }
  return true;
}

bool HeldBytes::contradicts(Sequence start, Bytes bytes, const PagePool& pool) const {
  while (!bytes.empty()) {
    const PageNumber number = page_before(start, pool);
    const Bytes piece = take_piece(start, bytes);
    if (number != 0 && pool[number].start == page_start(start) &&
        pool[number].contradicts(start % Page::kSize, piece)) {
      return true;
    }
    start += piece.size();
  }
  return false;
}

Sequence HeldBytes::end_of_run(Sequence start, const PagePool& pool) const {
  for (PageNumber each = page_before(start, pool);
       each != 0 && pool[each].start == page_start(start); each = pool[each].next) {
    start = pool[each].start + pool[each].find(false, start % Page::kSize);
  }
  return start;
}

void HeldBytes::copy_to(std::span<std::uint8_t> target, const PagePool& pool) const {
  for (PageNumber each = first_; !target.empty(); each = pool[each].next) {
    const std::size_t count = std::min<std::size_t>(target.size(), Page::kSize);
    std::copy_n(pool[each].bytes.begin(), count, target.begin());
    target = target.subspan(count);
  }
}

std::optional<HeldBytes::Run> HeldBytes::first_from(Sequence from, PagePool& pool) {
  for (; !empty(); free_first(pool)) {
    const Page& page = pool[first_];
    const std::uint32_t begin = page.find(true, precedes(from, page.start) ? 0 : from - page.start);
    if (begin == Page::kSize) continue;
    return Run{.start = page.start + begin,
               .bytes = Bytes(page.bytes).subspan(begin, page.find(false, begin) - begin)};
  }
  return std::nullopt;
}

void HeldBytes::clear(PagePool& pool) {
  while (!empty()) free_first(pool);
}

void HeldBytes::free_first(PagePool& pool) {
  pool.give_back(std::exchange(first_, pool[first_].next));
  if (empty()) last_ = 0;
}

}  // namespace flowshift::ids
