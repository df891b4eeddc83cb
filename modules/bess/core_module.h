#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "modules/bess/agent_module.h"

namespace flowshift::in_bess {

// A task that runs one of the engine's cores, and emits what leaves it.
class CoreModule : public Module {
 public:
  static constexpr gate_idx_t kNumOGates = embedded::kGates;
  static Commands commands() { return {}; }

  CoreModule();

  task_result RunTask(::Context* context, bess::PacketBatch* batch, void* arg) final;
  void DeInit() override;
  std::string GetDesc() const final;

 protected:
  void join(const std::string& agent, std::optional<embedded::Sources> sources);

 private:
  std::shared_ptr<ThreadPool> thread_pool_;
  embedded::Core* core_ = nullptr;
};

// `FlowshiftWorking`
class WorkingModule final : public CoreModule {
 public:
  static constexpr gate_idx_t kNumIGates = embedded::kGates;

  WorkingModule() { max_allowed_workers_ = ::Worker::kMaxWorkers; }

  void init(const bess::pb::FlowshiftWorkingArg& arg);
  void ProcessBatch(::Context* context, bess::PacketBatch* batch) override;

 private:
  // Null for a gate that a port replaces.
  std::array<std::shared_ptr<embedded::RxRing>, embedded::kGates> rx_rings_;
};

// `FlowshiftOffloading`
class OffloadingModule final : public CoreModule {
 public:
  static constexpr gate_idx_t kNumIGates = 0;

  void init(const bess::pb::FlowshiftOffloadingArg& arg) { join(arg.agent(), std::nullopt); }
};

}  // namespace flowshift::in_bess
