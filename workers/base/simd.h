// Vectors of 32-bit words, with a lane for each packet. The same source serves every processor: it
// is compiled for four lanes, and on x86 also for the eight of AVX2.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace flowshift::simd {

using Words4 [[gnu::vector_size(16)]] = std::uint32_t;
using Words8 [[gnu::vector_size(32)]] = std::uint32_t;

template <typename Words>
constexpr std::size_t kLanes = sizeof(Words) / sizeof(std::uint32_t);
constexpr std::size_t kMostLanes = kLanes<Words8>;

template <typename Words>
Words load(const void* from) {
  Words words;
  std::memcpy(&words, from, sizeof(words));
  return words;
}

template <typename Words>
void store(void* to, const Words& words) {
  std::memcpy(to, &words, sizeof(words));
}

// All ones in the lanes where a comparison holds, and zeros in the others.
template <typename Words>
Words where(const auto& comparison) {
  return reinterpret_cast<Words>(comparison);
}

// A bit for each lane that is all ones.
#ifdef __x86_64__
inline std::uint64_t bits_of(const Words4& lanes) {
  return static_cast<unsigned>(_mm_movemask_ps(reinterpret_cast<__m128>(lanes)));
}
[[gnu::target("avx2")]] inline std::uint64_t bits_of(const Words8& lanes) {
  return static_cast<unsigned>(_mm256_movemask_ps(reinterpret_cast<__m256>(lanes)));
}
#else
inline std::uint64_t bits_of(const Words4& lanes) {
  return (lanes[0] & 1U) | (lanes[1] & 2U) | (lanes[2] & 4U) | (lanes[3] & 8U);
}
#endif

// Turns rows of four words into four columns, and back. Each half of a Words8 is turned by itself.
template <typename Words>
std::array<Words, 4> transposed(const std::array<Words, 4>& rows) {
  const auto interleave = [](const Words& a, const Words& b) {
    if constexpr (kLanes<Words> == 4) {
      return std::array<Words, 2>{__builtin_shufflevector(a, b, 0, 4, 1, 5),
                                  __builtin_shufflevector(a, b, 2, 6, 3, 7)};
    } else {
      return std::array<Words, 2>{__builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13),
                                  __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15)};
    }
  };
  const auto even = interleave(rows[0], rows[2]);
  const auto odd = interleave(rows[1], rows[3]);
  const auto first = interleave(even[0], odd[0]);
  const auto last = interleave(even[1], odd[1]);
  return {first[0], first[1], last[0], last[1]};
}

inline void load_row(Words4& row, const void* first, const void* /*second*/) {
  row = load<Words4>(first);
}
#ifdef __x86_64__
[[gnu::target("avx2")]] inline void load_row(Words8& row, const void* first, const void* second) {
  row = reinterpret_cast<Words8>(_mm256_loadu2_m128i(static_cast<const __m128i_u*>(second),
                                                     static_cast<const __m128i_u*>(first)));
}
#endif

// Each lane gets the four words at `address_of(lane)`, one in each of the vectors.
template <typename Words>
std::array<Words, 4> gather(auto address_of) {
  std::array<Words, 4> rows;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    load_row(rows[i], address_of(i), address_of((i + 4) % kLanes<Words>));
  }
  return transposed(rows);
}

// The inverse of gather(), into an array with a row for each lane.
template <typename Words>
void scatter(const std::array<Words, 4>& columns, Words4* to) {
  const std::array<Words, 4> rows = transposed(columns);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    to[i] = __builtin_shufflevector(rows[i], rows[i], 0, 1, 2, 3);
    if constexpr (kLanes<Words> == 8)
      to[i + 4] = __builtin_shufflevector(rows[i], rows[i], 4, 5, 6, 7);
  }
}

namespace detail {

template <typename Loop>
[[gnu::flatten, gnu::noinline]] auto run_narrow(Loop loop) {
  return loop.template operator()<Words4>();
}

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2,bmi,bmi2,movbe"), gnu::flatten, gnu::noinline]] auto run_wide(Loop loop) {
  return loop.template operator()<Words8>();
}
#endif

}  // namespace detail

inline bool has_wide_vectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

// Calls `loop<Words>()`. All that it calls is compiled with it, except what is marked noinline.
template <typename Loop>
auto run([[maybe_unused]] bool is_wide, Loop loop) {
#ifdef __x86_64__
  if (is_wide) return detail::run_wide(loop);
#endif
  return detail::run_narrow(loop);
}

}  // namespace flowshift::simd
