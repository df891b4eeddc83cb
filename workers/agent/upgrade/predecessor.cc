#include "workers/agent/upgrade/predecessor.h"

#include <fmt/core.h>

#include "workers/agent/local_users.h"
#include "workers/base/text.h"

namespace flowshift {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestStall = 10s;
constexpr auto kLongestStallWhilePacketsWait = 1s;
constexpr auto kLongestCopy = 2min;
// A successor that takes longer to answer has a backlog, which packets would wait for. On a machine
// that is merely slow, a longer time will do after some tries.
constexpr Nanos kQuickAnswer = kMillisecond;

void send_waiting(const UpgradeChannel& channel, FlowFeed& feed,
                  std::chrono::milliseconds timeout) {
  v1::UpgradeStep step;
  // A limit, since a successor that is too slow would never let the queue run empty.
  for (std::size_t left = std::max<std::size_t>(feed.queue.size(), 1); left != 0; --left) {
    const FlowMessage message = feed.queue.pop(timeout);
    if (!message) return;
    *step.mutable_changes() = *message;
    channel.send(step);
  }
}

void ask(const UpgradeChannel& channel, const v1::UpgradeStep& step) {
  channel.send(step);
  channel.receive();
}

}  // namespace

Predecessor::Predecessor(UpgradeOptions options, Host& host)
    : options_(std::move(options)), host_(&host), acceptor_("", {options_.listener}) {}

Predecessor::~Predecessor() {
  const std::scoped_lock lock(mutex_);
  is_closing_ = true;
  if (connection_ >= 0) shutdown(connection_, SHUT_RDWR);
}

void Predecessor::start(WorkerService& service, Listener& listener) {
  service_ = &service;
  listener_ = &listener;
  acceptor_.start([this](int connection) { serve(FileDescriptor(connection)); });
}

void Predecessor::note_connection(int connection) {
  const std::scoped_lock lock(mutex_);
  connection_ = connection;
  if (is_closing_ && connection >= 0) shutdown(connection, SHUT_RDWR);
}

void Predecessor::serve(FileDescriptor connection) {
  const bool is_admitted = is_from_root_or(starter_, connection.get());
  const UpgradeChannel channel(std::move(connection));
  note_connection(channel.descriptor());
  bool has_begun = false;
  const auto refuse = [&](auto message, const char* cause) {
    message.set_refusal(valid_utf8(cause));
    channel.set_timeout(1ms);
    try {
      channel.send(message);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // It learns enough from the end of the connection.
    }
  };
  try {
    if (!is_admitted)
      throw std::runtime_error("only root and the user who started it may replace it");
    const std::uint64_t revision = make_offer(channel);
    // It may take long to build its chains, or may only have wanted a look.
    channel.set_timeout(0ms);
    channel.receive();
    has_begun = true;
    hand_over(channel, revision);
  } catch (const std::exception& error) {
    if (has_begun) {
      service_->note(
          "warning",
          fmt::format("an upgrade has failed, and this worker keeps forwarding: {}", error.what()));
    }
    has_begun ? refuse(v1::UpgradeStep(), error.what()) : refuse(v1::UpgradeOffer(), error.what());
  }
  note_connection(-1);
}

std::uint64_t Predecessor::make_offer(const UpgradeChannel& channel) {
  v1::UpgradeOffer offer;
  offer.set_version(kUpgradeVersion);
  std::uint64_t revision = 0;
  std::vector<FileDescriptor> copies;  // A port that opens again closes its own.
  service_->with_agent([&](Agent& agent) {
    if (!agent.is_running()) throw OutOfTurn("it has stopped");
    offer.set_settings(agent.settings());
    revision = agent.revision();
    std::vector<NamedDescriptor> offered = options_.kept;
    host_->offer(offered);
    listener_->offer(offered);
    for (const auto& [name, number] : offered) {
      offer.add_descriptors(valid_utf8(name));
      copies.push_back(FileDescriptor::copy_of(number));
    }
  });
  std::vector<int> numbers(copies.size());
  std::ranges::transform(copies, numbers.begin(), &FileDescriptor::get);
  channel.set_timeout(kLongestStall);
  channel.send(offer, numbers);
  return revision;
}

void Predecessor::hand_over(const UpgradeChannel& channel, std::uint64_t revision) {
  const auto turn = service_->take_turn();
  std::shared_ptr<FlowFeed> feed;
  service_->with_agent([&](Agent& agent) {
    if (agent.revision() != revision)
      throw OutOfTurn("`flowshift apply` changed the configuration during the upgrade; try again");
    feed = agent.feed_successor();
  });
  service_->note("upgrading", "a new worker is taking a copy of the flows");

  const auto deadline = std::chrono::steady_clock::now() + kLongestCopy;
  Nanos quick_answer = kQuickAnswer;
  for (bool has_switched = false; !has_switched;) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the new worker cannot keep up with the flows' changes");
    channel.set_timeout(kLongestStall);
    send_waiting(channel, *feed, 5ms);
    if (!feed->is_complete()) {
      service_->with_agent([](Agent& agent) {
        if (!agent.is_running()) throw OutOfTurn("the running worker has stopped");
      });
      continue;
    }
    v1::UpgradeStep soon;
    soon.set_soon_ns(real_time());
    ask(channel, soon);
    if (elapsed(soon.soon_ns(), real_time()) > quick_answer || feed->queue.size() > 2) {
      quick_answer += kQuickAnswer / 4;
      continue;
    }
    service_->with_agent([&](Agent& agent) { has_switched = try_switch(agent, channel, *feed); });
  }
}

bool Predecessor::try_switch(Agent& agent, const UpgradeChannel& channel, FlowFeed& feed) {
  std::optional<v1::Handover> handover = agent.pause_for_successor(feed);
  if (!handover) return false;
  const Nanos paused = handover->time_ns();
  const std::uint64_t flows = handover->flows();
  try {
    channel.set_timeout(kLongestStallWhilePacketsWait);
    send_waiting(channel, feed, 0ms);
    v1::UpgradeStep step;
    *step.mutable_handover() = *std::move(handover);
    ask(channel, step);
    // From here on it may be forwarding, so only its end lets this worker go on.
    channel.set_timeout(0ms);
    step.set_go(true);
    ask(channel, step);
  } catch (const std::exception&) {
    agent.resume_without_successor();
    throw;
  }
  service_->note("upgraded",
                 fmt::format("a new worker has taken over {} flows; packets waited for {} us",
                             flows, elapsed(paused, real_time()) / kMicrosecond));
  acceptor_.let_go();
  listener_->let_go();
  agent.leave_to_successor();
  return true;
}

}  // namespace flowshift
