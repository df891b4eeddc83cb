// What steering.bpf.c shares with the worker. It is C.
#pragma once

#include <linux/types.h>

struct SteeringSettings {
  __u32 bucket_mask;
  // A priority packet's ring is so much higher than its queue. 0 without such rings.
  __u32 priority_offset;
};
