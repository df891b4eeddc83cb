#pragma once

#include <cstddef>

namespace flowshift {

// With `rx.ordering: none`, a thread that stalls keeps the ring slots of all later packets from
// being used again. Where no ring may fill, the other threads stop so many slots ahead of it.
constexpr std::size_t kUnorderedLead = 512;

}  // namespace flowshift
