#include "workers/agent/replication/peer_link.h"

#include <grpcpp/create_channel.h>
#include <pthread.h>

#include "flowshift/v1/worker.grpc.pb.h"
#include "workers/base/periodic.h"

namespace flowshift {
namespace {

using namespace std::chrono_literals;

constexpr Nanos kLongestSilence = 2 * kSecond;
constexpr int kLargestMessage = 64 << 20;
// Beyond it the link stops reading, and the peer learns that from TCP.
constexpr std::size_t kMostWaiting = std::size_t{32} << 20U;

}  // namespace

Nanos PeerLink::now() const {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

PeerLink::PeerLink(std::string address, std::shared_ptr<const KeyFolder> keys,
                   v1::WatchFlowsRequest request)
    : address_(std::move(address)), keys_(std::move(keys)), request_(std::move(request)) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    // A stream that we have refused would cost the peer a full copy each time.
    while (sleep_unless_stopped(stop, call(stop) ? 1000ms : 100ms)) {
    }
  });
  pthread_setname_np(thread_.native_handle(), "peer");
}

PeerLink::~PeerLink() {
  thread_.request_stop();
  hang_up("");
}

PeerLink::Status PeerLink::status() {
  std::unique_lock lock(mutex_);
  const bool is_silent = call_ != nullptr && elapsed(last_heard_, now()) > kLongestSilence;
  Status status = status_;
  lock.unlock();
  if (is_silent) hang_up("it does not answer");
  return status;
}

void PeerLink::hang_up(const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  if (call_ == nullptr || own_cause_) return;
  own_cause_ = cause;
  call_->TryCancel();
}

// A new channel each time, since gRPC would wait ever longer before it tried an old one again.
bool PeerLink::call(const std::stop_token& stop) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const std::shared_ptr<const Keys> own = keys();
  const auto stub = v1::Worker::NewStub(grpc::CreateCustomChannel(
      address_, own ? own->for_caller() : grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  {
    const std::scoped_lock lock(mutex_);
    if (stop.stop_requested()) return false;
    call_ = &context;
    own_cause_.reset();
    last_heard_ = now();
  }
  const auto stream = stub->WatchFlows(&context, request_);
  bool is_first = true;
  for (v1::FlowChanges message;
       stream->Read(&message) && may_trust(own.get(), context, std::exchange(is_first, false));) {
    do {
      note_message(message);
      if (messages_.bytes() < kMostWaiting) break;
      std::this_thread::sleep_for(1ms);
    } while (!stop.stop_requested());
    messages_.push(std::make_shared<v1::FlowChanges>(std::move(message)));
    message = {};
  }
  const grpc::Status outcome = stream->Finish();
  const std::scoped_lock lock(mutex_);
  call_ = nullptr;
  status_.is_down = status_.was_tried = true;
  status_.cause = own_cause_.value_or(outcome.ok() ? "it has stopped" : outcome.error_message());
  return own_cause_.has_value();
}

bool PeerLink::may_trust(const Keys* own, const grpc::ClientContext& context, bool is_first) {
  const bool are_outdated = own != keys().get();
  const bool is_revoked = is_first && own != nullptr && own->revokes(*context.auth_context());
  if (are_outdated) hang_up("reconnecting, since this worker's certificates have changed");
  if (is_revoked) hang_up("its certificate is revoked");
  return !are_outdated && !is_revoked;
}

void PeerLink::note_message(const v1::FlowChanges& message) {
  const std::scoped_lock lock(mutex_);
  last_heard_ = now();
  const auto offset = static_cast<std::int64_t>(last_heard_ - message.time_ns());
  const bool is_first = std::exchange(status_.is_down, false);
  status_.calls += static_cast<std::uint64_t>(is_first);
  // The offset may rise a little with each message, so as to follow clocks that drift apart.
  constexpr std::int64_t kCreep = 20'000;
  status_.clock_offset =
      is_first ? offset : std::min(offset - kCreep, status_.clock_offset) + kCreep;
  status_.was_tried = true;
}

}  // namespace flowshift
