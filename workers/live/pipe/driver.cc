#include "workers/live/pipe/driver.h"

#include <deque>
#include <filesystem>

#include "workers/live/kernel/core_pools.h"
#include "workers/live/pipe/pipe_port.h"

namespace flowshift {
namespace {

// It outlasts a peer's wait for a CPU, and is what an absent peer costs a hand-off.
constexpr Nanos kLongestWaitForPeer = 100 * kMillisecond;

class PipeDriver final : public Driver {
 public:
  PipeDriver(const std::vector<PortConfig>& configs, const ArenaConfig& arena) : pools_(arena) {
    for (const PortConfig& config : configs) add(config);
  }

  Opened open(const Config& config, Queues queues) override {
    close();
    if (queues == Queues::kOnePerCore) {
      throw NoReta(configs_.front(), "a pipe has only one receive queue");
    }
    pools_.open(config, PipePort::kLongestFrame);

    Opened opened{.longest_transmission = kLongestWaitForPeer};
    for (std::size_t i = 0; i < configs_.size(); ++i) {
      opened.add(ports_.emplace_back(configs_[i], files_[i], pools_.all()));
    }
    return opened;
  }

  std::size_t close() override {
    ports_.clear();
    return pools_.close();
  }

  void release(CoreId core, const Packet& packet) override { pools_.release(core, packet); }

  std::vector<std::string> warnings() const override { return pools_.warnings(); }

  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }

 private:
  void add(const PortConfig& config) try {
    for (const PortConfig& earlier : configs_) {
      std::error_code absent;
      if (std::filesystem::equivalent(earlier.device, config.device, absent)) {
        throw PortError(config, "another port has this device already");
      }
    }
    files_.emplace_back(config.device, config.queue_size);
    configs_.push_back(config);
  } catch (const std::runtime_error& error) {
    throw PortError(config, error.what());
  }

  std::vector<PortConfig> configs_;
  std::deque<PipeFile> files_;
  CorePools pools_;
  std::deque<PipePort> ports_;
};

}  // namespace

std::unique_ptr<Driver> pipe_driver(const std::vector<PortConfig>& ports,
                                    const ArenaConfig& arena) {
  return std::make_unique<PipeDriver>(ports, arena);
}

}  // namespace flowshift
