// Gives each frame of a device to the AF_XDP socket of its queue.
#include "workers/bpf/program.h"

MAP(sockets, BPF_MAP_TYPE_XSKMAP, sizeof(__u32), sizeof(__u32), MOST_DEVICE_QUEUES);

SEC("xdp")
int redirect_to_socket(struct xdp_md* context) {
  return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
}
