#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <regex>

#include "modules/monitor/ipfix_encoder.h"
#include "tests/engine/support/rig.h"

namespace flowshift::test::monitor_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class MonitorExport : public testing::Test {
 protected:
  ~MonitorExport() override { std::filesystem::remove(file_); }

  FunctionConfig monitor(const std::string& more = "") const {
    return {"monitor", fmt::format(R"({{"export": "{}"{}}})", file_, more)};
  }

  std::vector<std::string> records_of(Rig& rig) const {
    rig.finish_logs();
    std::vector<std::string> lines;
    std::ifstream file(file_);
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    std::filesystem::remove(file_);
    return lines;
  }

 private:
  std::string file_ = fmt::format("{}records-{}", testing::TempDir(), getpid());
};

Bytes segment(std::uint8_t flags, bool is_reply = false) {
  const Datagram out{.protocol = kTcp};
  return with_word((is_reply ? out.reversed() : out).frame(), 46, 0x5000U | flags);
}

auto record(int packets, const std::string& reason) {
  return AllOf(HasSubstr(fmt::format(R"("packets":{},)", packets)),
               HasSubstr(fmt::format(R"("end_reason":"{}")", reason)));
}

TEST_F(MonitorExport, RefusesBadArgumentsWithThePlaceAndTheCause) {
  const std::pair<FunctionConfig, std::string> cases[] = {
      {{"monitor", R"({"format": "json"})"}, ".format: has no effect without 'export'"},
      {{"monitor", R"({"export": "tcp://127.0.0.1:1"})"},
       ".export: 'tcp://127.0.0.1:1' is neither"},
      {monitor(R"(, "format": "netflow")"), ".format: unknown value 'netflow'"},
      {monitor(R"(, "active_timeout": "0s")"), ".active_timeout: must be from 1ms to 14d"},
      {monitor(R"(, "template_interval": "1s")"), ".template_interval: has no effect without"},
  };
  for (const auto& [function, message] : cases) {
    EXPECT_THAT(problems_of(config_of({function})),
                testing::StartsWith("chains.0.functions.0.monitor" + message));
  }
}

TEST_F(MonitorExport, ARecordHasBothDirectionsAcrossAMove) {
  Rig rig(config_of({monitor()}, 2));
  rig.host.clock = kSecond;
  rig.pass(segment(TcpHeader::kSyn) + Bytes(3));
  rig.aim_for({.owner = 1});
  rig.host.clock = 2 * kSecond;
  rig.pass(segment(TcpHeader::kSyn | TcpHeader::kAck, true));
  rig.pass(with_word(segment(TcpHeader::kAck | 0x08U), 16, 1500), 1514);
  EXPECT_THAT(
      records_of(rig),
      ElementsAre(
          R"({"version":1,"function":"edge/monitor","first":"1970-01-01T00:00:01.000000+0000",)"
          R"("last":"1970-01-01T00:00:02.000000+0000","protocol":6,"source":"10.0.0.1",)"
          R"("source_port":5000,"destination":"198.51.100.1","destination_port":80,"packets":2,)"
          R"("bytes":1584,"ip_bytes":1553,"tcp_flags":"SPA","reply_packets":1,"reply_bytes":67,)"
          R"("reply_ip_bytes":53,"reply_tcp_flags":"SA","end_reason":"shutdown"})"));
}

TEST_F(MonitorExport, ALongFlowIsCutAtTheActiveTimeoutAndEndsWhenIdle) {
  Config config = config_of({monitor(R"(, "active_timeout": "3s")")});
  config.flow_timeout = 4 * kSecond;
  Rig rig(config);
  for (int second = 0; second < 7; ++second) {
    rig.pass(udp_from(1));
    rig.idle_for(kSecond);
  }
  rig.idle_for(8 * kSecond);
  EXPECT_THAT(records_of(rig),
              ElementsAre(record(3, "active"), record(3, "active"), record(1, "idle")));
}

TEST_F(MonitorExport, EachConnectionOnATupleHasItsRecord) {
  Rig rig(config_of({monitor()}));
  rig.pass(segment(TcpHeader::kSyn));
  rig.pass(segment(TcpHeader::kRst, true));
  rig.pass(with_word(segment(TcpHeader::kSyn), 38, 0x7777));
  rig.pass(segment(TcpHeader::kFin | TcpHeader::kAck));
  rig.pass(segment(TcpHeader::kFin | TcpHeader::kAck, true));
  EXPECT_THAT(records_of(rig), ElementsAre(record(1, "closed"), record(2, "closed")));
}

TEST_F(MonitorExport, AnEvictedFlowHasARecordAndARefusedOneHasNone) {
  Config config =
      config_of({monitor(), {"firewall", R"({"rules": [{"allow": "not src port 9"}]})"}});
  Rig rig(config);
  for (std::size_t port = 1; port <= 2 * config.max_flows; ++port) rig.host.offer(udp_from(port));
  rig.run();
  rig.idle_for(16 * kSecond);
  const std::vector<std::string> records = records_of(rig);
  EXPECT_EQ(records.size(), rig.host.sent.size());
  EXPECT_THAT(records, testing::Contains(record(1, "evicted")));
  EXPECT_THAT(records, testing::Each(testing::Not(HasSubstr(R"("source_port":9,)"))));
}

TEST_F(MonitorExport, FieldReport17TagsChangeOnlyTheFramesLengthAndTheVlan) {
  std::vector<std::string> untagged;
  for (const Bytes& link : {Bytes(), one_tag(), two_tags()}) {
    Rig rig(config_of({monitor()}));
    const Bytes frame = Datagram{.protocol = kTcp, .link = link}.frame();
    EXPECT_EQ(rig.pass(frame), frame);
    std::vector<std::string> records = records_of(rig);
    ASSERT_EQ(records.size(), 1);
    const std::string bytes = fmt::format(R"("bytes":{},)", frame.size());
    ASSERT_THAT(records[0], HasSubstr(bytes));
    records[0].erase(records[0].find(bytes), bytes.size());
    const std::regex vlan(R"("vlan":\[[0-9,]+\],)");
    EXPECT_EQ(std::regex_search(records[0], vlan), !link.empty());
    records[0] = std::regex_replace(records[0], vlan, "");
    if (link.empty()) untagged = records;
    EXPECT_EQ(records, untagged);
  }
}

TEST_F(MonitorExport, ADiskThatFillsUpTearsNoLineAndEachLostRecordIsCounted) {
  constexpr std::size_t kFlows = 20;
  Rig rig(config_of({monitor()}));
  for (std::size_t port = 1; port <= kFlows; ++port) rig.pass(udp_from(port));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = 1000, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::vector<std::string> records = records_of(rig);
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(records, AllOf(testing::SizeIs(2), testing::Each(testing::EndsWith("}"))));
  EXPECT_EQ(rig.shared_state().chains.logs().front()->unwritten.get(), kFlows - 2);
}

// What the messages mean is checked by tshark, in tests/end_to_end.
TEST(Ipfix, TemplatesAreSentAgainOnlyAfterTheirInterval) {
  struct FirstSets final : Sink {
    void write(std::string_view message) override {
      ids.push_back(static_cast<std::uint8_t>(message[16]) * 256 + message[17]);
    }
    std::vector<int> ids;
  };
  const auto first_sets = [](Nanos interval) {
    monitor::IpfixEncoder encoder(1, interval);
    FirstSets sink;
    for (int message = 0; message < 3; ++message) {
      encoder.encode({.period = {.traffic = {{{.packets = 1}}}}}, sink);
      encoder.flush(sink);
      encoder.flush(sink);
    }
    return sink.ids;
  };
  EXPECT_THAT(first_sets(24 * kHour), ElementsAre(2, 256, 256));
  EXPECT_THAT(first_sets(0), ElementsAre(2, 2, 2));
}

}  // namespace
}  // namespace flowshift::test::monitor_test
