#pragma once

namespace flowshift {

// For a function whose only effect is to prefetch. GCC removes calls to one that uses the built-in.
inline void prefetch_for_later(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace flowshift
