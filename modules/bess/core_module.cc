#include "modules/bess/core_module.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "modules/bess/port_source.h"
#include "traffic_class.h"

namespace flowshift::in_bess {
namespace {

constexpr std::size_t kDefaultInletSize = 4096;
// Preamble, check sequence and gap, which BESS's rate limits count.
constexpr std::uint64_t kFramingBytes = 24;

rte_mbuf** mbufs_of(bess::PacketBatch* batch) {
  return reinterpret_cast<rte_mbuf**>(batch->pkts());
}

// BESS readies a module for a worker as it resumes, so one that was connected during the present
// pause cannot take packets yet.
bool is_ready_after(const Module& module, int wid, std::set<const Module*>& seen) {
  return std::all_of(module.ogates().begin(), module.ogates().end(), [&](const bess::OGate* gate) {
    if (gate == nullptr || !seen.insert(gate->next()).second) return true;
    const Module& next = *gate->next();
    return next.active_workers()[wid] && (next.is_task() || is_ready_after(next, wid, seen));
  });
}

std::shared_ptr<guest::Inlet> make_inlet(std::size_t size) {
  try {
    return std::make_shared<guest::Inlet>(size == 0 ? kDefaultInletSize : size);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string("'size' ") + error.what());
  }
}

}  // namespace

// Like BESS's Queue, it parts the workers before it from those after it.
CoreModule::CoreModule() {
  is_task_ = true;
  propagate_workers_ = false;
}

void CoreModule::join(const std::string& agent, std::optional<guest::Sources> sources) {
  std::shared_ptr<Team> team = AgentModule::team_of(agent);
  core_ = &team->join(*this, std::move(sources));
  team_ = std::move(team);
  RegisterTask(nullptr);
}

void CoreModule::DeInit() {
  if (team_) team_->disband(*this);
}

std::string CoreModule::GetDesc() const {
  const std::size_t number = core_->number();
  return "core " + std::to_string(number) + ", " + role_of(team_->worker(), number);
}

// One batch a gate at most: BESS may reorder several that one task queues for the same module.
task_result CoreModule::RunTask(::Context* context, bess::PacketBatch* /*batch*/, void* /*arg*/) {
  const bool has_worker_to_itself = context->task->GetTC()->parent() == nullptr;
  core_->run(has_worker_to_itself && !runs_while_paused_ && !current_worker.is_pause_requested());

  task_result result{};
  for (gate_idx_t gate = 0; gate < kNumOGates; ++gate) {
    bess::PacketBatch* batch = context->task->AllocPacketBatch();
    const std::size_t count = core_->take(gate, mbufs_of(batch), bess::PacketBatch::kMaxBurst);
    batch->set_cnt(static_cast<int>(count));
    result.packets += count;
    for (std::size_t i = 0; i < count; ++i) {
      result.bits += 8 * (batch->pkts()[i]->total_len() + kFramingBytes);
    }
    RunChooseModule(context, gate, batch);
  }
  return result;
}

void CoreModule::run_while_paused() {
  runs_while_paused_ = true;
  ::Context context{};
  context.task = tasks().front()->GetTC()->task();
  context.wid = context.task->GetTC()->WorkerId();
  context.current_tsc = rdtsc();
  context.current_ns = tsc_to_ns(context.current_tsc);
  if (std::set<const Module*> seen; context.wid >= 0 && is_ready_after(*this, context.wid, seen)) {
    // Modules and gate hooks ask the thread which worker it is.
    const ::Worker caller = std::exchange(current_worker, ::Worker(*workers[context.wid]));
    (*context.task)(&context);
    current_worker = caller;
    return;
  }
  core_->run(false);
  for (gate_idx_t gate = 0; gate < kNumOGates; ++gate) {
    for (rte_mbuf* packet = nullptr; core_->take(gate, &packet, 1) != 0;) rte_pktmbuf_free(packet);
  }
}

void WorkingModule::init(const bess::pb::FlowshiftWorkingArg& arg) {
  const auto ports = static_cast<std::size_t>(arg.ports_size());
  if (ports > guest::kGates) throw std::invalid_argument("'ports' takes at most two names");
  if (ports == 0 && arg.qid() != 0) throw std::invalid_argument("'qid' needs 'ports'");
  guest::Sources sources;
  for (std::size_t gate = 0; gate < guest::kGates; ++gate) {
    if (gate < ports) {
      sources[gate] = read_port(*this, arg.ports(static_cast<int>(gate)), arg.qid());
    } else {
      sources[gate] = inlets_[gate] = make_inlet(arg.size());
    }
  }
  join(arg.agent(), std::move(sources));
}

void WorkingModule::ProcessBatch(::Context* context, bess::PacketBatch* batch) {
  guest::Inlet* inlet = inlets_[context->current_igate].get();
  const auto count = static_cast<std::size_t>(batch->cnt());
  const std::size_t taken = inlet == nullptr ? 0 : inlet->offer(mbufs_of(batch), count);
  for (std::size_t i = taken; i < count; ++i) DropPacket(context, batch->pkts()[i]);
}

}  // namespace flowshift::in_bess
