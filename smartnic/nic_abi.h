// What nic.bpf.c shares with the worker. It is C. Numbers are in the host's byte order, and
// addresses and ports as they lie in a packet.
#pragma once

#include <linux/types.h>

// NOLINTBEGIN(modernize-*,readability-*,bugprone-*,cppcoreguidelines-*,performance-enum-size)

enum {
  NIC_SHIM_TYPE = 0x88b5,  // IEEE 802's EtherType for local experiments.
  NIC_TAG_ONLY = 0x7fffffff,
  NIC_MOST_PORTS = 16,
};

// The program puts it before every frame that it passes, so bytes from the wire cannot pose as one.
// To the kernel it is an Ethernet header of a protocol that nobody speaks.
struct nic_shim {
  __u32 tag;
  __u32 unused[2];
  __be16 type;
  __be16 queue;
};

struct nic_key {
  __u32 tuple[3];
  __u32 protocol;
};

struct nic_entry {
  __u32 tag;
  __u32 counter;  // Or NIC_TAG_ONLY.
  __u32 rewritten[3];
  // Ones' complement sums of what the rewrite changes: the IP header's, and above it the
  // transport's.
  __u32 changes;
  // For a routed hop: two ports, and the frame's new addresses.
  __u32 entry;
  __u32 exit;
  __u32 ethernet[3];
  __u32 seal;
};

struct nic_count {
  __u64 packets;
  __u64 bytes;
};

// Of one device's program.
struct nic_settings {
  __u32 bucket_mask;
  __u32 longest_frame;
  __u32 port;
  __u32 partner;  // Where a wire's frames leave.
  __u16 mac[3];
  __u8 is_routed;
  __u8 feeds_af_xdp;
};

// The kernel may reuse a hash map's memory while a program still reads it. So the program copies an
// entry, and trusts the copy only if this agrees with it.
static inline __attribute__((always_inline)) __u32 nic_seal(const struct nic_key* key,
                                                            const struct nic_entry* entry) {
  const __u32 words[] = {key->tuple[0],       key->tuple[1],       key->tuple[2],
                         key->protocol,       entry->tag,          entry->counter,
                         entry->rewritten[0], entry->rewritten[1], entry->rewritten[2],
                         entry->changes,      entry->entry,        entry->exit,
                         entry->ethernet[0],  entry->ethernet[1],  entry->ethernet[2]};
  __u64 sum = 0;
  for (unsigned i = 0; i < sizeof(words) / sizeof(words[0]); ++i) sum = sum << 2 ^ words[i];
  return (__u32)(sum ^ sum >> 32);
}

// NOLINTEND(modernize-*,readability-*,bugprone-*,cppcoreguidelines-*,performance-enum-size)
