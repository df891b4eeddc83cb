#include "workers/agent/upgrade/successor.h"

#include <thread>

#include "workers/agent/upgrade/channel.h"

namespace flowshift {
namespace {

void throw_if_interrupted(const UpgradeOptions& options) {
  if (options.is_interrupted()) throw std::runtime_error("it was interrupted");
}

void warm_up(const Agent& agent, const UpgradeOptions& options) {
  const Nanos end = real_time() + std::min(agent.shared_state().chains.warm_up(), kMinute);
  for (; real_time() < end; std::this_thread::sleep_for(std::chrono::milliseconds(20)))
    throw_if_interrupted(options);
}

void follow_until_go(Agent& agent, const UpgradeChannel& channel, const UpgradeOptions& options) {
  // A message comes at least every 100 ms, unless the other worker is waiting for its cores.
  channel.set_timeout(std::chrono::seconds(30));
  agent.prepare_take_over(real_time());
  channel.send(v1::UpgradeStep());
  while (true) {
    const v1::UpgradeStep step = channel.receive();
    if (step.has_go() && agent.restored()) return;
    // A worker that took the ports and then stopped would leave nobody to forward.
    throw_if_interrupted(options);
    switch (step.step_case()) {
      case v1::UpgradeStep::kChanges:
        agent.inherit(step.changes());
        continue;
      case v1::UpgradeStep::kSoonNs:
        agent.prepare_take_over(step.soon_ns());
        break;
      case v1::UpgradeStep::kHandover:
        agent.inherit(step.handover());
        break;
      default:
        throw std::runtime_error(
            step.has_refusal() ? step.refusal() : "the running worker sent an unexpected message");
    }
    channel.send(v1::UpgradeStep());
  }
}

}  // namespace

void succeed_running_worker(Agent& agent, const UpgradeOptions& options) {
  const UpgradeChannel channel{FileDescriptor(options.predecessor)};
  try {
    warm_up(agent, options);
    follow_until_go(agent, channel, options);
    options.on_go();
    agent.start({});
  } catch (const std::exception& error) {
    throw std::runtime_error(
        std::string("the running worker keeps forwarding, since the new one cannot take over: ") +
        error.what());
  }
  options.on_take_over();
  try {
    channel.send(v1::UpgradeStep());
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // It has died, which changes nothing now.
  }
}

}  // namespace flowshift
