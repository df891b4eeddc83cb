#include "workers/embedded/worker.h"

#include <future>
#include <stdexcept>

#include "workers/agent/server.h"
#include "workers/embedded/core_registry.h"
#include "workers/embedded/gates.h"
#include "workers/embedded/mbuf_frames.h"
#include "workers/live/live_host.h"
#include "workers/replay/host.h"
#include "workers/trace/trace_error.h"

namespace flowshift::embedded {
namespace {

std::unique_ptr<Host> make_host(const Settings& settings, CoreRegistry& core_registry) {
  if (!settings.replay)
    return std::make_unique<LiveHost>(gate_driver(core_registry), core_registry);
  try {
    return std::make_unique<ReplayHost>(*settings.replay,
                                        std::make_unique<MbufFrames>(settings.pool), core_registry);
  } catch (const TraceError& error) {
    throw std::invalid_argument(error.what());
  }
}

class ServedWorker final : public Worker {
 public:
  explicit ServedWorker(const Settings& settings)
      : host_(make_host(settings, core_registry_)),
        server_(std::in_place, *host_, settings.server) {}

  Core& add_core(std::optional<Sources> sources) override {
    if (!server_) throw std::invalid_argument("the worker has shut down");
    Core* core = nullptr;
    server_->unless_configured([&] { core = &core_registry_.add(std::move(sources)); });
    if (core != nullptr) return *core;
    throw std::invalid_argument("a controller has configured the worker, so its cores are fixed");
  }

  std::shared_ptr<const v1::Telemetry> telemetry() const override {
    return server_ ? server_->telemetry() : last_telemetry_;
  }

  void stop() override {
    if (server_) server_->stop();
  }

  void shut_down(const std::string& why, const std::function<void()>& run_cores) override {
    if (!server_) return;
    core_registry_.set_failure(why);
    // The agent finishes its hand-offs, for which it needs the cores.
    const std::future<void> closed = std::async(std::launch::async, [this] { server_->close(); });
    while (closed.wait_for(std::chrono::seconds(0)) != std::future_status::ready ||
           core_registry_.has_packets_waiting()) {
      run_cores();
      std::this_thread::yield();
    }
    last_telemetry_ = server_->telemetry();
    server_.reset();
    host_.reset();
    core_registry_.release_sources();
  }

 private:
  CoreRegistry core_registry_;
  std::unique_ptr<Host> host_;
  std::optional<Server> server_;
  std::shared_ptr<const v1::Telemetry> last_telemetry_;
};

}  // namespace

std::unique_ptr<Worker> Worker::serve(const Settings& settings) {
  return std::make_unique<ServedWorker>(settings);
}

}  // namespace flowshift::embedded
