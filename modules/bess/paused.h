// Running tasks by hand while BESS's workers are paused, to empty a pipeline.
#pragma once

#include <vector>

#include "module.h"

namespace flowshift::in_bess {

// The tasks of some modules, and those after them, such as a Queue's.
class PausedTasks {
 public:
  explicit PausedTasks(const std::vector<Module*>& first);

  // One turn of each of the first modules, and of the others until they are empty.
  void run() const;

 private:
  std::vector<Module*> first_;
  std::vector<Module*> after_;
};

// Whether the calling thread is inside PausedTasks::run().
bool runs_by_hand();

}  // namespace flowshift::in_bess
