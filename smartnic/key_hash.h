#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/host/smart_nic.h"

namespace flowshift {

struct NicKeyHash {
  std::size_t operator()(const NicKey& key) const {
    return FlowHasher()(key.tuple, static_cast<std::uint8_t>(key.protocol));
  }
};

}  // namespace flowshift
