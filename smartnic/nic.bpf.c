// The SmartNIC's program. With FOR_CARD it keeps to what a Netronome NFP can run.
//
// A plain frame that has an entry with an action is rewritten, counted and sent, unless a core
// needs to see it. Any other is passed up behind a shim, which has its tag and its queue.
#include "smartnic/nic_abi.h"
#include "workers/bpf/program.h"

MAP(settings, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct nic_settings), 1);
MAP(entries, BPF_MAP_TYPE_HASH, sizeof(struct nic_key), sizeof(struct nic_entry), 1);
MAP(counters, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct nic_count), 1);
MAP(queues, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(__u32), 1);
#ifndef FOR_CARD
MAP(devices, BPF_MAP_TYPE_DEVMAP, sizeof(__u32), sizeof(__u32), NIC_MOST_PORTS);
MAP(sockets, BPF_MAP_TYPE_XSKMAP, sizeof(__u32), sizeof(__u32), MOST_DEVICE_QUEUES);
#endif

#define PASS_UP (-1)
#define TCP_FLAGS_OFFSET 13
#define TCP_CONTROL_FLAGS 0x17
#define TCP_ACK 0x10

// The headers of a plain frame. A card loads words from any address.
struct plain {
  union {
    struct ethhdr ethernet;
    __u16 mac[6];
  };
  struct iphdr ip;
  union {
    __u32 ports;
    struct tcphdr tcp;
    struct udphdr udp;
  };
} __attribute__((packed, aligned(2)));

static __always_inline __u32 word_at(const void* bytes) { return *(const __u32*)bytes; }
static __always_inline int has_ports(__u8 protocol) {
  return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

// The XOR of the tuple's words, as rss_hash() reads them.
static __always_inline __u32 sum_up_tuple(const void* frame, const void* end) {
  const struct ethhdr* ethernet = frame;
  const struct iphdr* ip = frame + ETH_HLEN;
  const struct ipv6hdr* ipv6 = frame + ETH_HLEN;
  const void* ports;
  __u32 sum = 0;
  if ((const void*)(ip + 1) > end) return 0;
  if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
    sum = ip->saddr ^ ip->daddr;
    if (ip->frag_off & bpf_htons(IP_FRAGMENT_BITS) || !has_ports(ip->protocol)) return sum;
    ports = (const void*)ip + ip->ihl * 4;
  } else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6) && (const void*)(ipv6 + 1) <= end) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sum ^= ipv6->saddr.s6_addr32[i] ^ ipv6->daddr.s6_addr32[i];
    if (!has_ports(ipv6->nexthdr)) return sum;
    ports = ipv6 + 1;
  } else {
    return 0;
  }
  return ports + sizeof(__u32) <= end ? sum ^ word_at(ports) : sum;
}

// Only what parse_plain() takes. The caller has checked that a UDP header would fit.
static __always_inline int is_plain(const struct plain* frame, const void* end) {
  const int is_tcp = frame->ip.protocol == IPPROTO_TCP;
  const __u32 shortest =
      sizeof(struct iphdr) + (is_tcp ? sizeof(struct tcphdr) : sizeof(struct udphdr));
  return frame->ethernet.h_proto == bpf_htons(ETH_P_IP) && *(const __u8*)&frame->ip == 0x45 &&
         has_ports(frame->ip.protocol) && !(frame->ip.frag_off & bpf_htons(IP_FRAGMENT_BITS)) &&
         bpf_ntohs(frame->ip.tot_len) >= shortest && (!is_tcp || (const void*)(frame + 1) <= end);
}

// Those checks of Router::admit() whose result can differ between the packets of one flow.
static __always_inline int is_routable(const struct plain* frame, __u32 length,
                                       const struct nic_entry* entry,
                                       const struct nic_settings* own) {
  return ETH_HLEN + bpf_ntohs(frame->ip.tot_len) <= length && entry->entry == own->port &&
         frame->mac[0] == own->mac[0] && frame->mac[1] == own->mac[1] &&
         frame->mac[2] == own->mac[2] && !(frame->ethernet.h_source[0] & 1) && frame->ip.ttl > 1;
}

static __always_inline __u32 fold(__u32 sum) { return (sum + (sum >> 16)) & 0xffff; }

// As Checksum::applied_to().
static __always_inline __u16 changed(__u16 checksum, __u32 change) {
  return fold((checksum ^ 0xffff) + change) ^ 0xffff;
}

// A sender on this machine leaves the checksum for its device to finish. Only a core can finish it.
static __always_inline int is_unfinished(const struct plain* frame, const struct nic_key* key,
                                         __u16 checksum) {
#ifdef FOR_CARD
  return 0;
#else
  const __u16 length = bpf_ntohs(frame->ip.tot_len) - sizeof(struct iphdr);
  const __u32 sum = (key->tuple[0] & 0xffff) + (key->tuple[0] >> 16) + (key->tuple[1] & 0xffff) +
                    (key->tuple[1] >> 16) + bpf_htons(key->protocol) + bpf_htons(length);
  return checksum == fold((sum & 0xffff) + (sum >> 16));
#endif
}

// False, with nothing written, if a core needs to see the frame.
static __always_inline int update_transport_checksum(struct plain* frame, const void* end,
                                                     const struct nic_key* key, __u32 change) {
  if (key->protocol == IPPROTO_UDP) {
    const __u16 checksum = frame->udp.check;
    if (is_unfinished(frame, key, checksum)) return 0;
    // To UDP, zero means that there is no checksum.
    if (checksum != 0) frame->udp.check = changed(checksum, change) ?: 0xffff;
    return 1;
  }
  if ((const void*)(frame + 1) > end || is_unfinished(frame, key, frame->tcp.check)) return 0;
  if ((((const __u8*)&frame->tcp)[TCP_FLAGS_OFFSET] & TCP_CONTROL_FLAGS) != TCP_ACK) return 0;
  frame->tcp.check = changed(frame->tcp.check, change);
  return 1;
}

static __always_inline void write_words(void* to, const __u32 words[3]) {
#pragma unroll
  for (int i = 0; i < 3; ++i) ((volatile __u32*)to)[i] = words[i];
}

// Returns a verdict, or PASS_UP.
static __always_inline int forward(struct plain* frame, const void* end,
                                   const struct nic_settings* own, __u32* tag) {
  if ((const void*)(&frame->udp + 1) > end || !is_plain(frame, end)) return PASS_UP;
  const void* tuple = &frame->ip.saddr;
  const struct nic_key key = {.tuple = {word_at(tuple), word_at(tuple + 4), word_at(tuple + 8)},
                              .protocol = frame->ip.protocol};
  const struct nic_entry* found = bpf_map_lookup_elem(&entries, &key);
  if (!found) return PASS_UP;
  struct nic_entry entry = *found;
  asm volatile("" : : "r"(&entry) : "memory");  // So that it reads only the copy from here on.
  if (entry.seal != nic_seal(&key, &entry)) return PASS_UP;
  *tag = entry.tag;

  const __u32 length = end - (const void*)frame;
  if (entry.counter == NIC_TAG_ONLY || length > own->longest_frame) return PASS_UP;
  if (own->is_routed && !is_routable(frame, length, &entry, own)) return PASS_UP;
#ifndef FOR_CARD
  // This only chooses the exit. A port that is not up has no entry.
  const __u32 exit = own->is_routed ? entry.exit : own->partner;
  if (bpf_redirect_map(&devices, exit, XDP_DROP) != XDP_REDIRECT) return PASS_UP;
#endif
  struct nic_count* count = look_up(&counters, entry.counter);
  if (!count || !update_transport_checksum(frame, end, &key, entry.changes >> 16)) return PASS_UP;

  frame->ip.check = changed(frame->ip.check, entry.changes & 0xffff);
  write_words(&frame->ip.saddr, entry.rewritten);
  if (own->is_routed) {
    --frame->ip.ttl;
    write_words(frame, entry.ethernet);
  }
  __sync_fetch_and_add(&count->packets, 1);
  __sync_fetch_and_add(&count->bytes, length);
#ifdef FOR_CARD
  // An NFP cannot redirect, so the worker gives it only flows that leave where they came in.
  return XDP_TX;
#else
  return XDP_REDIRECT;
#endif
}

static __always_inline int pass_up(struct xdp_md* context, const struct nic_settings* own,
                                   __u32 tag) {
  const __u32 sum = sum_up_tuple((void*)(long)context->data, (void*)(long)context->data_end);
  const __u32* entry = look_up(&queues, toeplitz(sum) & own->bucket_mask);
  const __u32 queue = entry ? *entry : 0;
#ifdef FOR_CARD
  if (own->bucket_mask != 0) context->rx_queue_index = queue;
#endif
  // Every driver leaves far more room.
  if (bpf_xdp_adjust_head(context, -(int)sizeof(struct nic_shim)) != 0) return XDP_ABORTED;
  struct nic_shim* shim = (void*)(long)context->data;
  if ((void*)(shim + 1) > (void*)(long)context->data_end) return XDP_ABORTED;
  *shim =
      (struct nic_shim){.tag = tag, .type = bpf_htons(NIC_SHIM_TYPE), .queue = bpf_htons(queue)};
#ifndef FOR_CARD
  if (own->feeds_af_xdp) return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
#endif
  return XDP_PASS;
}

SEC("xdp")
int smartnic(struct xdp_md* context) {
  const struct nic_settings* own = look_up(&settings, 0);
  if (!own) return XDP_ABORTED;
  __u32 tag = 0;
  const int verdict =
      forward((void*)(long)context->data, (void*)(long)context->data_end, own, &tag);
  return verdict == PASS_UP ? pass_up(context, own, tag) : verdict;
}

// For a group of packet sockets, which is shown a frame from behind its Ethernet header.
SEC("socket")
int follow_shim(struct __sk_buff* packet) {
  __be16 queue = 0;
  bpf_skb_load_bytes(packet, __builtin_offsetof(struct nic_shim, queue) - ETH_HLEN, &queue,
                     sizeof(queue));
  return bpf_ntohs(queue);
}
