#pragma once

namespace flowshift {

// Use it in a function that does nothing but prefetch. With the built-in alone, GCC takes such a
// function to have no effect, and removes the calls to it.
inline void prefetch_for_later(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace flowshift
