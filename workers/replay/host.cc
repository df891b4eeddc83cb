#include "workers/replay/host.h"

namespace flowshift {
namespace {

class ReplayIo final : public ThreadIo {
 public:
  ReplayIo(ReplayPort& port, const ReplayClock& clock, CoreId core)
      : port_(&port), clock_(&clock), core_(core) {}

  Nanos time_of_day() override { return clock_->time_of_day(); }
  Nanos time_of(const Packet& packet) override { return port_->time_of(packet).timestamp; }
  Nanos flow_time() override { return clock_->flow_time(); }
  void flow_times(Batch packets, Nanos /*now*/, Millis* times) override {
    port_->flow_times(packets, times);
  }
  bool is_marked(const Packet& packet) override { return port_->is_marked(packet); }

  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    return port_->receive(core_, packets, latest());
  }
  std::size_t receive_burst(QueueId queue, std::span<Packet> own,
                            std::span<Packet*> burst) override {
    return port_->has_overlay() ? port_->receive_in_place(core_, burst, latest())
                                : receive(queue, own);
  }
  bool is_nearly_full(QueueId /*queue*/) override { return port_->is_nearly_full(); }
  void end_poll() override { port_->end_poll(core_); }
  Nanos next_arrival(QueueId /*queue*/) override { return port_->next_arrival(now()); }
  std::size_t transmit(const TxBatch& packets) override {
    port_->transmit(core_, packets);
    return packets.size();
  }
  bool reshape(const Packet& /*packet*/, const Extent& /*to*/) override { return true; }
  void discard(const Packet& packet) override { port_->discard(core_, packet); }
  bool is_on_wire(std::uint64_t count) override { return port_->is_on_wire(core_, count); }

 private:
  ReplayPort* port_;
  const ReplayClock* clock_;  // It outlives the port.
  CoreId core_;
};

}  // namespace

ReplayHost::ReplayHost(const ReplayOptions& options, std::unique_ptr<FrameStore> frames,
                       ThreadGroup& thread_group)
    : paced_(options.is_paced()),
      metadata_(options.metadata),
      files_(options),
      frames_(std::move(frames)),
      thread_group_(&thread_group) {}

std::vector<Io*> ReplayHost::prepare(Config& config) {
  thread_group_->check(config);
  files_.configure(config);
  std::optional<std::size_t> window;
  if (!paced_) window = SharedState::make_lossless(config, queue_count());
  frames_->prepare(config);
  port_ = std::make_unique<ReplayPort>(files_, *frames_, clock_, config.cores, window, metadata_);
  ios_.clear();
  std::vector<Io*> ios;
  ios.reserve(config.cores);
  for (const CoreId core : core_ids(config.cores)) {
    ios.push_back(ios_.emplace_back(std::make_unique<ReplayIo>(*port_, clock_, core)).get());
  }
  return ios;
}

void ReplayHost::start(Engine& engine) {
  engine_ = &engine;
  // A pipe may take any time to fill the queue, and only a schedule needs it full.
  if (paced_ || !files_.reads_pipe()) port_->prime();
  // The schedule leaves the threads time to come up.
  port_->start(engine.shared_state(), now() + 2 * kMillisecond);
  std::vector<ThreadIo*> ios;
  ios.reserve(ios_.size());
  for (const auto& io : ios_) ios.push_back(io.get());
  thread_group_->start(engine, ios);
}

void ReplayHost::halt() {
  thread_group_->halt();
  final_status_ = port_->status();
  port_.reset();
  files_.close(engine_->shared_state());
}

InputStatus ReplayHost::input() {
  InputStatus status = port_ ? port_->status() : final_status_;
  files_.describe(status);
  for (std::string& warning : frames_->warnings()) status.warnings.push_back(std::move(warning));
  if (!status.failure) status.failure = thread_group_->failure();
  return status;
}

}  // namespace flowshift
