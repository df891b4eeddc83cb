// Under AddressSanitizer, makes a read of pooled memory that holds no data an error.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace flowshift {

#ifdef __SANITIZE_ADDRESS__
inline void poison(const void* start, std::size_t size) {
  __asan_poison_memory_region(start, size);
}
inline void unpoison(const void* start, std::size_t size) {
  __asan_unpoison_memory_region(start, size);
}
#else
inline void poison(const void* /*start*/, std::size_t /*size*/) {}
inline void unpoison(const void* /*start*/, std::size_t /*size*/) {}
#endif

}  // namespace flowshift
