#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "workers/agent/replication/message_queue.h"
#include "workers/base/time.h"

namespace flowshift {

// The peer's stream of flows, as the agent sees it. It begins again after each break.
class PeerStream {
 public:
  struct Status {
    // The last call has ended or fallen silent, or none has been answered yet.
    bool is_down = true;
    bool was_tried = false;
    std::string cause;
    // The least by which a message has come after its `time_ns`, by now(). That takes the
    // difference between the two clocks out of the lag.
    std::int64_t clock_offset = 0;
    std::uint64_t calls = 0;  // Those that were answered.
  };

  virtual ~PeerStream() = default;

  virtual MessageQueue& messages() = 0;
  // It also hangs up on a peer that has fallen silent.
  virtual Status status() = 0;
  // The next call comes after a rest.
  virtual void hang_up(const std::string& cause) = 0;
  virtual Nanos now() const = 0;
};

// For the log: each event's name, and its message.
using Events = std::vector<std::pair<std::string, std::string>>;

inline Events::value_type peer_down_event(const std::string& peer, const std::string& cause) {
  return {"peer_down", "this worker gets no flows from " + peer + ": " + cause};
}

struct PeerOptions {
  std::string address;
  std::function<std::unique_ptr<PeerStream>()> follow;
};

}  // namespace flowshift
