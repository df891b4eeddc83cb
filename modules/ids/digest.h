// Message digests, by libmd, which unlike OpenSSL allocates nothing.
#pragma once

#include <md5.h>
#include <sha1.h>
#include <sha2.h>

#include <array>

#include "modules/ids/text.h"

namespace flowshift::ids {

template <std::size_t kSize, typename State>
std::array<std::uint8_t, kSize> digest_of(Text text, void (*begin)(State*),
                                          void (*add)(State*, const std::uint8_t*, std::size_t),
                                          void (*end)(std::uint8_t*, State*)) {
  State state;
  std::array<std::uint8_t, kSize> digest{};
  begin(&state);
  if (!text.empty()) add(&state, as_bytes(text).data(), text.size());
  end(digest.data(), &state);
  return digest;
}

inline auto md5_of(Text text) {
  return digest_of<MD5_DIGEST_LENGTH>(text, MD5Init, MD5Update, MD5Final);
}
inline auto sha1_of(Text text) {
  return digest_of<SHA1_DIGEST_LENGTH>(text, SHA1Init, SHA1Update, SHA1Final);
}
inline auto sha256_of(Text text) {
  return digest_of<SHA256_DIGEST_LENGTH>(text, SHA256Init, SHA256Update, SHA256Final);
}

}  // namespace flowshift::ids
