// Picks a packet's queue by a RETA, for a group of packet sockets or for a tap.
#include "workers/bpf/program.h"
#include "workers/bpf/steering_abi.h"

MAP(settings, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct SteeringSettings), 1);
MAP(queues, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(__u32), 1);
// Not 0 for a TCP or UDP port that has priority.
MAP(priority_ports, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(__u32), 65536);

struct tuple {
  __u32 addresses;  // The XOR of their words.
  __u32 ports;      // Or 0.
};

static __always_inline __u32 read_ports(struct __sk_buff* packet, __u8 protocol, __u32 offset) {
  __u32 ports = 0;
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) return 0;
  return bpf_skb_load_bytes(packet, offset, &ports, sizeof(ports)) == 0 ? ports : 0;
}

// `type` is the EtherType of what begins at `start`.
static __always_inline struct tuple read_tuple(struct __sk_buff* packet, __u16 type, __u32 start) {
  struct tuple tuple = {};
  struct iphdr ip;
  struct ipv6hdr ipv6;
  if (type == bpf_htons(ETH_P_IP) && bpf_skb_load_bytes(packet, start, &ip, sizeof(ip)) == 0) {
    tuple.addresses = ip.saddr ^ ip.daddr;
    if ((ip.frag_off & bpf_htons(IP_FRAGMENT_BITS)) == 0)
      tuple.ports = read_ports(packet, ip.protocol, start + ip.ihl * 4);
  } else if (type == bpf_htons(ETH_P_IPV6) &&
             bpf_skb_load_bytes(packet, start, &ipv6, sizeof(ipv6)) == 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      tuple.addresses ^= ipv6.saddr.s6_addr32[i] ^ ipv6.daddr.s6_addr32[i];
    tuple.ports = read_ports(packet, ipv6.nexthdr, start + sizeof(ipv6));
  }
  return tuple;
}

static __always_inline __u32 value_at(void* map, __u32 key) {
  const __u32* value = look_up(map, key);
  return value ? *value : 0;
}

static __always_inline __u32 queue_of(struct tuple tuple, const struct SteeringSettings* own) {
  return value_at(&queues, toeplitz(tuple.addresses ^ tuple.ports) & own->bucket_mask);
}

// A packet socket is shown a packet from its network header on, without its outer VLAN tag.
SEC("socket")
int steer_packet(struct __sk_buff* packet) {
  const struct SteeringSettings* own = look_up(&settings, 0);
  if (!own) return 0;
  const struct tuple tuple = read_tuple(packet, packet->protocol, 0);
  const __u32 queue = queue_of(tuple, own);
  if (own->priority_offset == 0) return queue;
  const __u32 ports = bpf_ntohl(tuple.ports);
  const int has_priority =
      value_at(&priority_ports, ports >> 16) || value_at(&priority_ports, ports & 0xffff);
  return has_priority ? queue + own->priority_offset : queue;
}

// A tap's reader will find a VLAN tag in the frame, wherever the kernel keeps it now.
SEC("socket")
int steer_frame(struct __sk_buff* frame) {
  const struct SteeringSettings* own = look_up(&settings, 0);
  if (!own) return 0;
  __u16 type = 0;
  if (!frame->vlan_present) bpf_skb_load_bytes(frame, 2 * ETH_ALEN, &type, sizeof(type));
  return queue_of(read_tuple(frame, type, ETH_HLEN), own);
}
