#pragma once

#include <memory>
#include <string>
#include <vector>

#include "flowshift_msg.pb.h"
#include "module.h"
#include "pb/module_msg.pb.h"
#include "workers/embedded/worker.h"

namespace flowshift::in_bess {

// What a worker's modules share. BESS destroys them in any order, and the first to go ends it.
class ThreadPool {
 public:
  explicit ThreadPool(const embedded::Settings& settings)
      : worker_(embedded::Worker::serve(settings)) {}

  embedded::Worker& worker() const { return *worker_; }
  embedded::Core& join(Module& module, std::optional<embedded::Sources> sources);
  // Forwards the packets that are still in the engine, and stops it. BESS's workers must be paused.
  void disband(const Module& leaving);

 private:
  std::unique_ptr<embedded::Worker> worker_;
  std::vector<Module*> modules_;
};

// `Flowshift`
class AgentModule final : public Module {
 public:
  static constexpr gate_idx_t kNumIGates = 0;
  static constexpr gate_idx_t kNumOGates = 0;
  static Commands commands();

  // The thread pool of the module of that name, or of the only one. Throws std::invalid_argument.
  static std::shared_ptr<ThreadPool> thread_pool_of(const std::string& name);

  AgentModule() { min_allowed_workers_ = 0; }

  void init(const bess::pb::FlowshiftArg& arg);
  void DeInit() override;
  std::string GetDesc() const override;

 private:
  CommandResponse get_summary(const bess::pb::EmptyArg& arg);
  CommandResponse stop(const bess::pb::EmptyArg& arg);

  std::string address_;
  std::shared_ptr<ThreadPool> thread_pool_;
};

// As of the latest tick: working, offloading or asleep.
std::string role_of(const embedded::Worker& worker, std::size_t core);

}  // namespace flowshift::in_bess
