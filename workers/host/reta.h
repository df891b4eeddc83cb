#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/time.h"
#include "workers/nf/types.h"

namespace flowshift {

struct RetaEntry {
  BucketId bucket;
  QueueId queue;
};

// A port's redirection table, which sends each hash bucket to a receive queue. Writing it only
// saves packets a hop between cores, so a write may be slow, partial or fail outright.
//
// Order needs three things of the port: each queue is FIFO; an entry changes only during a write,
// and at most once; and packets steered by an old entry are in their queue by the end of the write
// plus grace(). If it breaks them, order may break too, but nothing is lost and state stays safe.
class Reta {
 public:
  enum class Outcome : std::uint8_t { kPending, kWritten, kFailed };

  virtual ~Reta() = default;

  // A power of two, at most kMaxBuckets. At first bucket b goes to queue b % queues.
  virtual std::size_t size() const = 0;
  virtual Nanos grace() const = 0;
  // About how long a write takes.
  virtual Nanos write_time() const = 0;

  // Neither waits. One write at a time.
  virtual void begin_write(std::vector<RetaEntry> entries) = 0;
  virtual Outcome outcome() = 0;
};

}  // namespace flowshift
