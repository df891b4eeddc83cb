// What every BPF program includes. It is C.
#pragma once

// clang-format off
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
// clang-format on

// Without the types of keys and values, which a card would refuse. The worker may resize it.
#define MAP(name, kind, key_bytes, value_bytes, entries) \
  struct {                                               \
    __uint(type, kind);                                  \
    __uint(key_size, key_bytes);                         \
    __uint(value_size, value_bytes);                     \
    __uint(max_entries, entries);                        \
  } name SEC(".maps")

#define IP_FRAGMENT_BITS 0x3fff
#define MOST_DEVICE_QUEUES 1024

static __always_inline void* look_up(void* map, __u32 key) {
  return bpf_map_lookup_elem(map, &key);
}

// The low half of the Toeplitz hash under the key 0x6d5a repeated, as workers/net/toeplitz.h has
// it. `words` is the XOR of the tuple's 32-bit words, as they lie in the packet.
static __always_inline __u32 toeplitz(__u32 words) {
  const __u64 word = bpf_ntohs((__u16)(words ^ words >> 16));
  // Without branches, each of which would double the paths that the verifier walks.
  __u64 hash = 0;
#pragma unroll
  for (int bit = 0; bit < 16; ++bit) {
    __u64 is_set = word >> bit & 1;
    asm("" : "+r"(is_set));  // Or clang would make a branch of the product.
    hash ^= is_set * (0x6d5a6d5aU >> (bit + 1) & 0xffff);
  }
  return hash;
}
