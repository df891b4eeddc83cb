#include "modules/bess/core_module.h"

#include <stdexcept>
#include <utility>

#include "modules/bess/paused.h"
#include "modules/bess/port_source.h"
#include "traffic_class.h"

namespace flowshift::in_bess {
namespace {

constexpr std::size_t kDefaultRxRingSize = 4096;
// Preamble, check sequence and gap, which BESS's rate limits count.
constexpr std::uint64_t kFramingBytes = 24;

rte_mbuf** mbufs_of(bess::PacketBatch* batch) {
  return reinterpret_cast<rte_mbuf**>(batch->pkts());
}

std::shared_ptr<embedded::RxRing> make_rx_ring(std::size_t size) {
  try {
    return std::make_shared<embedded::RxRing>(size == 0 ? kDefaultRxRingSize : size);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string("'size' ") + error.what());
  }
}

}  // namespace

// Like BESS's Queue, it separates the BESS workers upstream from those downstream.
CoreModule::CoreModule() {
  is_task_ = true;
  propagate_workers_ = false;
}

void CoreModule::join(const std::string& agent, std::optional<embedded::Sources> sources) {
  std::shared_ptr<ThreadPool> thread_pool = AgentModule::thread_pool_of(agent);
  core_ = &thread_pool->join(*this, std::move(sources));
  thread_pool_ = std::move(thread_pool);
  RegisterTask(nullptr);
}

void CoreModule::DeInit() {
  if (thread_pool_) thread_pool_->disband(*this);
}

std::string CoreModule::GetDesc() const {
  const std::size_t number = core_->number();
  return "core " + std::to_string(number) + ", " + role_of(thread_pool_->worker(), number);
}

// One batch a gate at most: BESS may reorder several that one task queues for the same module.
task_result CoreModule::RunTask(::Context* context, bess::PacketBatch* /*batch*/, void* /*arg*/) {
  if (children_overload_ > 0 && !runs_by_hand()) return {true, 0, 0};
  const bool has_worker_to_itself = context->task->GetTC()->parent() == nullptr;
  core_->run(has_worker_to_itself && !runs_by_hand() && current_worker.is_pause_requested() == 0);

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

void WorkingModule::init(const bess::pb::FlowshiftWorkingArg& arg) {
  const auto ports = static_cast<std::size_t>(arg.ports_size());
  if (ports > embedded::kGates) throw std::invalid_argument("'ports' takes at most two names");
  if (ports == 0 && arg.qid() != 0) throw std::invalid_argument("'qid' needs 'ports'");
  embedded::Sources sources;
  for (std::size_t gate = 0; gate < embedded::kGates; ++gate) {
    if (gate < ports) {
      sources[gate] = read_port(*this, arg.ports(static_cast<int>(gate)), arg.qid());
    } else {
      sources[gate] = rx_rings_[gate] = make_rx_ring(arg.size());
    }
  }
  join(arg.agent(), std::move(sources));
}

void WorkingModule::ProcessBatch(::Context* context, bess::PacketBatch* batch) {
  embedded::RxRing* rx_ring = rx_rings_[context->current_igate].get();
  const auto count = static_cast<std::size_t>(batch->cnt());
  const std::size_t taken = rx_ring == nullptr ? 0 : rx_ring->offer(mbufs_of(batch), count);
  for (std::size_t i = taken; i < count; ++i) DropPacket(context, batch->pkts()[i]);
}

}  // namespace flowshift::in_bess
