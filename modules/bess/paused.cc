#include "modules/bess/paused.h"

#include <algorithm>
#include <utility>

#include "module_graph.h"
#include "traffic_class.h"

namespace flowshift::in_bess {
namespace {

// A module that makes packets of its own is never empty.
constexpr int kMostTurns = 256;

thread_local bool by_hand = false;

// Returns how many packets it sent on.
std::uint32_t run_task(const Task& task) {
  ::Context context{};
  context.task = task.GetTC()->task();
  context.wid = task.GetTC()->WorkerId();
  context.current_tsc = rdtsc();
  context.current_ns = tsc_to_ns(context.current_tsc);
  // Modules and gate hooks ask the thread which worker it is.
  const ::Worker caller = std::exchange(current_worker, ::Worker(*workers[context.wid]));
  by_hand = true;
  const task_result result = task(&context);
  by_hand = false;
  current_worker = caller;
  return result.packets;
}

}  // namespace

PausedTasks::PausedTasks(const std::vector<Module*>& first) : first_(first) {
  std::vector<Module*> reached = first;
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (const bess::OGate* gate : reached[i]->ogates()) {
      if (gate == nullptr || std::count(reached.begin(), reached.end(), gate->next()) != 0)
        continue;
      reached.push_back(gate->next());
      after_.push_back(gate->next());
    }
  }
  // As a resume would, for what was made or connected since the last one.
  attach_orphans();
  ModuleGraph::PropagateActiveWorker();
  for (Module* module : after_) module->OnEvent(bess::Event::PreResume);
}

void PausedTasks::run() const {
  for (const Module* module : first_) run_task(*module->tasks().front());
  for (const Module* module : after_) {
    for (const Task* task : module->tasks()) {
      for (int turn = 0; turn < kMostTurns && run_task(*task) != 0;) ++turn;
    }
  }
}

bool runs_by_hand() { return by_hand; }

}  // namespace flowshift::in_bess
