// The embedded worker in a program that is not BESS, so that it is tested where BESS is missing.
#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>
#include <rte_mbuf.h>
#include <unistd.h>

#include <numeric>

#include "flowshift/v1/worker.grpc.pb.h"
#include "tests/engine/support/frames.h"
#include "workers/embedded/worker.h"
#include "workers/live/dpdk/eal.h"

namespace flowshift::test {
namespace {

constexpr unsigned kBuffers = 2048;
constexpr std::size_t kRxRingSize = 512;

rte_mempool* pool() {
  static const Eal eal(64);
  static rte_mempool* const mbufs =
      rte_pktmbuf_pool_create("guest", kBuffers, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
  return mbufs;
}

// Core 0 has an RX ring on each gate, and core 1 owns the only shard. The test's thread runs both.
class Embedded : public testing::Test {
 protected:
  Embedded() {
    pool();
    cores_ = {&worker_->add_core(embedded::Sources{rx_rings_[0], rx_rings_[1]}),
              &worker_->add_core(std::nullopt)};
  }

  ~Embedded() override {
    shut_down();
    rx_rings_ = {};
    EXPECT_EQ(rte_mempool_in_use_count(pool()), 0);
  }

  template <typename Request, typename Response>
  grpc::Status call(grpc::Status (v1::Worker::Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                    const Request& request) {
    grpc::ClientContext context;
    Response response;
    return (*stub_.*method)(&context, request, &response);
  }

  grpc::Status configure(unsigned cores) {
    v1::ConfigureRequest request;
    request.mutable_config()->set_cores(cores);
    request.mutable_config()->set_shards(1);
    request.mutable_config()->set_max_flows(100);
    request.mutable_config()->add_chains()->set_name("empty");
    request.mutable_plan()->add_owners(1);
    request.mutable_plan()->add_readers(0);
    return call(&v1::Worker::Stub::Configure, request);
  }

  void start() {
    ASSERT_TRUE(configure(2).ok());
    ASSERT_TRUE(call(&v1::Worker::Stub::Start, v1::StartRequest()).ok());
  }

  // Returns how many packets of one flow the gate took. Each is numbered in its mbuf.
  std::size_t offer(std::size_t count, std::size_t gate) {
    const Bytes frame = udp_from(static_cast<int>(gate) + 1);
    std::size_t taken = 0;
    for (; count != 0; --count) {
      rte_mbuf* packet = rte_pktmbuf_alloc(pool());
      std::ranges::copy(frame, rte_pktmbuf_append(packet, frame.size()));
      packet->hash.usr = offered_[gate]++;
      const std::size_t took = rx_rings_[gate]->offer(&packet, 1);
      if (took == 0) rte_pktmbuf_free(packet);
      taken += took;
    }
    return taken;
  }

  void run(std::size_t core) {
    cores_[core]->run(false);
    for (std::size_t gate = 0; gate < embedded::kGates; ++gate) {
      for (rte_mbuf* packet = nullptr; cores_[core]->take(gate, &packet, 1) != 0;) {
        left_[gate].push_back(packet->hash.usr);
        rte_pktmbuf_free(packet);
      }
    }
  }

  void shut_down() {
    worker_->shut_down("evicted", [this] {
      run(0);
      run(1);
    });
  }

  static std::vector<unsigned> numbers(std::size_t count) {
    std::vector<unsigned> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  std::string address_ = "unix-abstract:flowshift-guest-test-" + std::to_string(getpid());
  std::unique_ptr<embedded::Worker> worker_ =
      embedded::Worker::serve({.server = {.address = address_}});
  std::unique_ptr<v1::Worker::Stub> stub_ =
      v1::Worker::NewStub(grpc::CreateChannel(address_, grpc::InsecureChannelCredentials()));
  std::array<std::shared_ptr<embedded::RxRing>, 2> rx_rings_{
      std::make_shared<embedded::RxRing>(kRxRingSize),
      std::make_shared<embedded::RxRing>(kRxRingSize)};
  std::array<embedded::Core*, 2> cores_{};
  std::array<unsigned, 2> offered_{};
  std::array<std::vector<unsigned>, 2> left_;
};

TEST_F(Embedded, ShuttingDownInAHandOffSendsEveryPacketOutOfItsGateInOrder) {
  start();
  offer(200, 0);
  for (int turn = 0; turn < 10; ++turn) run(0);
  v1::SubmitPlanRequest move;
  move.mutable_plan()->add_owners(0);
  move.mutable_plan()->add_readers(0);
  ASSERT_TRUE(call(&v1::Worker::Stub::SubmitPlan, move).ok());
  offer(300, 0);
  offer(100, 1);
  run(0);
  ASSERT_TRUE(left_[0].empty());

  shut_down();
  EXPECT_EQ(left_[0], numbers(500));
  EXPECT_EQ(left_[1], numbers(100));
  EXPECT_EQ(worker_->telemetry()->failure().message(), "evicted");
}

TEST_F(Embedded, AFullRxRingCountsWhatItRefuses) {
  start();
  const std::size_t taken = offer(600, 0);
  shut_down();
  EXPECT_EQ(taken, kRxRingSize - 1);
  EXPECT_EQ(left_[0], numbers(taken));
  EXPECT_EQ(worker_->telemetry()->totals().dropped().at("rx_queue_full"), 600 - taken);
}

TEST_F(Embedded, TakesNoPacketsUnlessItRuns) {
  EXPECT_EQ(offer(1, 0), 0);
  start();
  EXPECT_EQ(offer(1, 0), 1);
  worker_->stop();
  EXPECT_EQ(offer(1, 0), 0);
}

TEST_F(Embedded, StoppedBeforeItsStartItTakesNoPackets) {
  ASSERT_TRUE(configure(2).ok());
  worker_->stop();
  EXPECT_EQ(offer(1, 0), 0);
}

TEST_F(Embedded, ItsCoresAreFixedOnceConfigured) {
  EXPECT_EQ(configure(3).error_message(), "worker.cores: is 3, but the pipeline has 2");
  EXPECT_FALSE(configure(1).ok());  // The plan names core 1.
  worker_->add_core(std::nullopt);
  start();
  EXPECT_THROW(worker_->add_core(std::nullopt), std::invalid_argument);
}

}  // namespace
}  // namespace flowshift::test
