// TCP streams with payload, and rules to match them against: a workload for the IDS.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "workers/base/random.h"
#include "workers/engine/engine.h"
#include "workers/sched/thread_io.h"
#include "workers/tools/rig/workload.h"
#include "workers/tools/trace/frame_builder.h"

namespace flowshift::streams {

constexpr std::size_t kConnections = 1000;
constexpr std::size_t kSegments = 16'000;
constexpr std::size_t kHeaders = FrameBuilder::kMinBytes;

inline std::string random_word(Random& random, std::size_t least, std::size_t most) {
  std::string word(least + random.below(most - least + 1), ' ');
  for (char& letter : word) letter = static_cast<char>('a' + random.below(26));
  return word;
}

// Literals, pairs of them near each other or anywhere, and regular expressions.
inline std::string generated_rules(std::size_t count) {
  Random random(1);
  std::string rules;
  for (std::size_t sid = 1; sid <= count; ++sid) {
    const std::string second = random_word(random, 5, 10);
    std::string more;
    if (sid % 10 < 2) more = fmt::format(R"(content:"{}"; distance:0; within:64;)", second);
    if (sid % 10 == 2) more = fmt::format(R"(content:"{}"; nocase;)", second);
    if (sid % 10 == 3) more = fmt::format(R"(pcre:"/{}=\d+[a-f]{{4}}/";)", second);
    rules += fmt::format(
        "alert tcp any any -> any 80 (flow:established,to_server; content:\"{}\"; {} sid:{};)\n",
        random_word(random, 8, 20), more, sid);
  }
  return rules;
}

// In-order segments of text, each of a connection drawn evenly.
class Traffic {
 public:
  Traffic(std::size_t payload, std::uint16_t port) : payload_(payload) {
    constexpr std::array kBreaks{" ", "/", "=", "&", ": ", "\r\n", ".", "%20"};
    Random random(2);
    FrameBuilder builder(frame_size());
    bytes_.resize(kSegments * stride());
    for (std::size_t i = 0; i < kSegments; ++i) {
      const std::uint32_t connection = connections_.emplace_back(random.below(kConnections));
      const Tuple4 tuple{.source = Be32{0x0a00'0001 + connection},
                         .destination = Be32{0xc633'6401},
                         .ports = {.source = Be16{40'000}, .destination = Be16{port}}};
      std::ranges::copy(builder.build({.tuple = tuple, .protocol = protocol::kTcp}, 0), frame(i));
      std::string text;
      while (text.size() < payload) {
        text.append(random_word(random, 2, 9)).append(kBreaks[random.below(kBreaks.size())]);
      }
      std::copy_n(text.begin(), payload, frame(i) + kHeaders);
    }
  }

  // Makes the segments follow those of the last round.
  void renumber() {
    for (std::size_t i = 0; i < kSegments; ++i) {
      auto& tcp = header_at<TcpHeader>(frame(i) + kHeaders - sizeof(TcpHeader));
      tcp.sequence = Be32{sent_[connections_[i]]};
      sent_[connections_[i]] += payload_;
    }
  }

  std::size_t payload() const { return payload_; }
  std::size_t frame_size() const { return kHeaders + payload_; }
  std::uint8_t* frame(std::size_t i) { return &bytes_[i * stride()]; }
  std::uint32_t connection(std::size_t i) const { return connections_[i]; }

 private:
  std::size_t stride() const { return round_up(frame_size(), kCacheLine); }

  std::size_t payload_;
  std::vector<std::uint8_t> bytes_;
  std::vector<std::uint32_t> connections_;
  std::array<std::uint32_t, kConnections> sent_{};
};

// One core's whole path, from parsing to transmission, on frames that it reads in place.
class Worker final : public ThreadIo {
 public:
  explicit Worker(const Config& config) : engine_(config, {this}, dealt_evenly(config)) {}

  void play(Traffic& traffic) {
    traffic_ = &traffic;
    played_ = finished_ = 0;
    while (finished_ < kSegments) engine_.core(0).poll();
  }

  std::uint64_t count(std::string_view name) const {
    const auto& entries = engine_.shared_state().chains.counter_registry().entries();
    const auto entry = std::ranges::find(entries, name, &CounterRegistry::Entry::name);
    return engine_.shared_state().counter_totals()[entry - entries.begin()];
  }

  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    const std::size_t count = std::min(packets.size(), kSegments - played_);
    const Nanos arrival = now();
    for (Packet& packet : packets.first(count)) {
      packet.data = traffic_->frame(played_++);
      __builtin_prefetch(packet.data);  // As a driver does.
      packet.arrival = arrival;
      packet.sequence = ++received_;
      packet.length = packet.wire_length = traffic_->frame_size();
      packet.port = 0;
    }
    return count;
  }
  Nanos next_arrival(QueueId /*queue*/) override { return 0; }
  std::size_t transmit(const TxBatch& packets) override {
    finished_ += packets.size();
    return packets.size();
  }
  void discard(const Packet& /*packet*/) override { throw std::runtime_error("a packet was lost"); }

 private:
  Engine engine_;
  Traffic* traffic_ = nullptr;
  std::size_t played_ = 0;
  std::size_t finished_ = 0;
  std::uint64_t received_ = 0;
};

// Renumbering just before each run leaves the caches in the same state for every player.
template <typename Player>
double cpu_ns_per_segment(Player& player, Traffic& traffic) {
  traffic.renumber();
  const Nanos start = thread_cpu_time();
  player.play(traffic);
  return static_cast<double>(thread_cpu_time() - start) / kSegments;
}

// The file lasts as long as this does.
class IdsRules {
 public:
  explicit IdsRules(const std::string& rules) { std::ofstream(file_) << rules; }
  IdsRules(const IdsRules&) = delete;
  IdsRules& operator=(const IdsRules&) = delete;
  ~IdsRules() { unlink(file_.c_str()); }

  FunctionConfig function() const {
    return {.type = "ids", .arguments_json = fmt::format(R"({{"rules": "{}"}})", file_.string())};
  }

 private:
  std::filesystem::path file_ =
      std::filesystem::temp_directory_path() / fmt::format("flowshift-{}.rules", getpid());
};

inline std::unique_ptr<Worker> worker_with_ids(const std::string& rules) {
  return std::make_unique<Worker>(one_chain({IdsRules(rules).function()}));
}

}  // namespace flowshift::streams
