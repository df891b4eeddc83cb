// An engine with one `ids`.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/functions/ids_packets.h"
#include "workers/state/adjustments.h"
#include "workers/state/succession.h"

namespace flowshift::test::intrusion {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline const std::string kAlertOnAttack =
    R"(alert ip any any -> any any (content:"attack"; sid:1;))";
inline const std::string kDropOnAttack = R"(drop ip any any -> any any (content:"attack"; sid:1;))";

// A connection whose ends send in order. Each call is false if a segment was dropped.
struct Talk {
  bool ask(const std::string& text, std::size_t segment = 1400) {
    return send(client, asked, text, segment);
  }
  bool answer(const std::string& text, std::size_t segment = 1400) {
    return send(client.other(), answered, text, segment);
  }
  bool send(const Peer& peer, std::uint32_t& sent, const std::string& text, std::size_t segment) {
    bool has_passed = true;
    for (std::size_t at = 0; at < text.size(); at += segment) {
      has_passed &= !rig->pass(peer.send(sent + at, text.substr(at, segment))).empty();
    }
    sent += text.size();
    return has_passed;
  }

  Rig* rig;
  Peer client;
  std::uint32_t asked = 0;
  std::uint32_t answered = 0;
};

class IdsTest : public testing::Test {
 protected:
  IdsTest() { std::filesystem::create_directories(folder_); }
  ~IdsTest() override { std::filesystem::remove_all(folder_); }

  Config configured(const std::string& rules, const std::string& more = "", std::size_t cores = 1,
                    std::size_t shards = 1) {
    std::ofstream(folder_ / "a.rules", std::ios::binary) << rules;
    Config config = config_of({{"ids", R"({"rules": "a.rules")" + more + "}"}}, cores, shards);
    config.directory = folder_;
    return config;
  }
  void start(const std::string& rules, const std::string& more = "", std::size_t cores = 1) {
    rig_ = std::make_unique<Rig>(configured(rules, more, cores));
    for (const auto& warning : rig_->shared_state().chains.warnings())
      ADD_FAILURE() << warning.cause;
  }
  void change_to(const std::string& rules, const std::string& more = "") {
    const std::unique_ptr<Rig> former = std::move(rig_);
    start(rules, more);
    std::vector<ConfigProblem> warnings;
    Adjustments().replay(former->shared_state().chains, rig_->shared_state().chains, warnings);
    LogWriter former_logs(former->engine.shared_state());
    LogWriter logs(rig_->engine.shared_state());
    succeed(former->engine.shared_state(), former_logs, rig_->engine.shared_state(), logs);
  }
  void connect(const Peer& client = {}) {
    pass({client.syn(), client.other().syn(kSyn | kAck), client.ack(0)});
  }
  void pass(std::initializer_list<Bytes> frames) {
    for (const Bytes& frame : frames) EXPECT_EQ(rig_->pass(frame), frame);
  }
  bool drops(const Bytes& frame) { return rig_->pass(frame).empty(); }
  std::uint64_t count(const std::string& name) { return rig_->counts("edge/ids")[name]; }
  std::uint64_t alerts_on(const Bytes& frame) {
    const std::uint64_t before = count("alerts");
    rig_->pass(frame);
    return count("alerts") - before;
  }
  std::uint64_t inspection_memory() const { return inspection_memory_of(*rig_); }
  // The next connection's two ends.
  Talk talk(std::uint16_t port = 80) {
    const Peer client{
        .datagram = {.source_port = ++last_port_, .destination_port = port, .protocol = kTcp}};
    connect(client);
    return {.rig = rig_.get(), .client = client};
  }
  std::string finished_log() {
    rig_->finish_logs();
    std::stringstream log;
    log << std::ifstream(folder_ / "eve.json").rdbuf();
    return log.str();
  }
  static std::vector<std::string> warnings_of(const Config& config) {
    const ChainSet chains(config);
    std::vector<std::string> causes;
    for (const auto& warning : chains.warnings()) causes.push_back(warning.cause);
    return causes;
  }

  const std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / ("flowshift-ids-" + std::to_string(getpid()));
  const Peer client_;
  const Peer server_ = client_.other();
  std::unique_ptr<Rig> rig_;
  std::uint16_t last_port_ = 20'000;
};

}  // namespace flowshift::test::intrusion
