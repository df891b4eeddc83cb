// The ports' part in an upgrade. Two workers have them open for a while, and only one forwards.
#pragma once

#include <string>
#include <vector>

#include "workers/base/time.h"

namespace flowshift {

struct NamedDescriptor {
  std::string name;
  int number;
};

inline std::vector<int> numbers_of(const std::vector<NamedDescriptor>& all,
                                   const std::string& name) {
  std::vector<int> numbers;
  for (const NamedDescriptor& each : all) {
    if (each.name == name) numbers.push_back(each.number);
  }
  return numbers;
}

// Either the two share a port's queues, and the new worker reads on where the old one stopped. Or
// each gets a copy of every frame, and they divide those by the time of arrival. Times are on
// CLOCK_REALTIME. For the control thread.
class PortHandover {
 public:
  // Adds what the new worker must share, which lasts as long as the ports are open.
  virtual void offer(std::vector<NamedDescriptor>& /*offered*/) const {}

  // For the old worker: leaves the frames from that time on to the new one.
  virtual void stop_at(Nanos /*time*/) {}
  // Whether the cores have read all earlier ones.
  virtual bool has_stopped() const { return true; }
  // Once no core runs. After it, nothing that is shared is changed, not even on closing.
  virtual void let_go() {}

  // For the new worker: discards its copies of frames from before that time.
  virtual void catch_up(Nanos /*time*/) {}
  // Resets the count of missed frames, since the old worker forwarded those.
  virtual void forget_losses() {}
  // For whichever goes on, while no core runs. The old worker may call it after any other step.
  virtual void take_over() {}

 protected:
  ~PortHandover() = default;
};

}  // namespace flowshift
