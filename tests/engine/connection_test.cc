// What the engine does for functions that follow connections.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "tests/engine/support/rig.h"
#include "workers/nf/json_line.h"
#include "workers/nf/tcp_state.h"

namespace flowshift::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Sighting {
  FlowId flow;
  Direction direction;
  bool is_related;

  friend bool operator==(const Sighting&, const Sighting&) = default;
};

std::vector<Sighting> sightings;

struct EndingEncoder {
  struct Record {
    Ending ending;
    Nanos time;
  };

  static void encode(const Record& record, Sink& sink) {
    JsonLine()
        .add_time("time", record.time)
        .add("ending", static_cast<std::uint64_t>(record.ending))
        .write_to(sink);
  }
};

// Notes each packet's flow, and fronts for one member.
class Follower {
 public:
  static constexpr std::array<std::string_view, 4> kKeys{"front", "member", "timeout", "log"};

  explicit Follower(Setup& setup) : timeout_(setup.timeout("timeout", kHour)) {
    setup.follow_connections();
    if (const auto log = setup.arguments().optional("log")) log_ = setup.log(*log, EndingEncoder());
    const auto front = setup.arguments().optional("front");
    if (!front) return;
    const Argument member = setup.arguments().required("member");
    std::visit(
        [&]<typename Kind>(const Kind& endpoint) {
          if (!setup.serves(endpoint, std::get<Kind>(member.endpoint()), protocol::kUdp)) {
            member.refuse("is taken");
          }
        },
        front->endpoint());
  }

  Verdict process(Packet& packet, NoState& /*flow*/, Context& /*context*/) const {
    sightings.push_back({packet.flow->id, packet.direction, packet.layout.is_related});
    return Verdict::kForward;
  }
  Nanos idle_limit(const NoState& /*flow*/, const Flow& /*entry*/) const { return timeout_; }
  void close(NoState& /*flow*/, NoState& /*shard*/, Closing& closing) const {
    if (log_) closing.write(*log_, {.ending = closing.ending(), .time = closing.time()});
  }

 private:
  Nanos timeout_;
  std::optional<Log<EndingEncoder::Record>> log_;
};

const Registration<Follower> kFollower("follower");

Config following(const std::string& arguments = "{}") {
  return config_of({{"follower", arguments}}, 2, 16);
}

Sighting sighting_of(Rig& rig, const Bytes& frame) {
  sightings.clear();
  rig.pass(frame);
  return sightings.at(0);
}

std::size_t flows_in(const Rig& rig) {
  std::size_t flows = 0;
  for (std::size_t shard = 0; shard < rig.shared_state().config.shards; ++shard)
    flows += rig.shared_state().shard(shard).table.size();
  return flows;
}

// A router's "time exceeded", which quotes the IP header and `beyond` more bytes.
Bytes error_about(const Datagram& datagram, std::size_t beyond = 8, const std::string& to = "") {
  const bool v6 = datagram.source.find(':') != std::string::npos;
  const std::size_t header = v6 ? 40 : 20;
  const Bytes offending = first(datagram.frame(), 14 + header + beyond);
  const Bytes body =
      words({v6 ? 0x0300U : 0x0b00U, 0, 0, 0}) + Bytes(offending.begin() + 14, offending.end());
  const Datagram outer{.source = v6 ? "2001:db8::99" : "192.0.2.99",
                       .destination = to.empty() ? datagram.source : to,
                       .protocol = v6 ? kIcmpv6 : kIcmp};
  return with_word(first(outer.frame(), 14 + header) + body, v6 ? 18 : 16,
                   body.size() + (v6 ? 0 : header));
}

TEST(RelatedErrors, TakeTheFlowThatTheyQuoteInEitherDirection) {
  Rig rig(following());
  const Datagram v6{.source = "2001:db8::1", .destination = "2001:db8::2"};
  for (const Datagram& request : {Datagram(), Datagram{.protocol = kTcp}, Datagram{.protocol = 47},
                                  Datagram{.destination_port = 0, .protocol = kIcmp}, v6}) {
    const FlowId flow = sighting_of(rig, request.frame()).flow;
    EXPECT_EQ(sighting_of(rig, error_about(request)), (Sighting{flow, Direction::kReply, true}));
    EXPECT_EQ(sighting_of(rig, error_about(request.reversed())),
              (Sighting{flow, Direction::kForward, true}));
  }
  EXPECT_EQ(flows_in(rig), 5);
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

TEST(RelatedErrors, NeedAKnownFlowItsPortsAndItsSender) {
  Rig rig(following());
  const FlowId flow = sighting_of(rig, Datagram().frame()).flow;
  const Bytes padded = error_about({}, 2) + words({80, 0, 0});
  for (const Bytes& error :
       {error_about({.source_port = 9}), padded, error_about({}, 8, "10.0.0.2")}) {
    const Sighting seen = sighting_of(rig, error);
    EXPECT_FALSE(seen.is_related);
    EXPECT_NE(seen.flow, flow);
  }
}

TEST(RelatedErrors, DoNotKeepTheirFlowAlive) {
  Rig rig(following(R"({"timeout": "1s"})"));
  rig.pass(Datagram().frame());
  rig.idle_for(900 * kMillisecond);
  EXPECT_TRUE(sighting_of(rig, error_about({})).is_related);
  rig.idle_for(700 * kMillisecond);
  EXPECT_EQ(flows_in(rig), 0);
}

std::vector<std::size_t> numbers_sent(const Rig& rig) {
  std::vector<std::size_t> numbers;
  for (const auto& departure : rig.host.sent) numbers.push_back(departure.number);
  return numbers;
}

TEST(EarlyFragments, FollowTheirFirstEvenWhenTheirQueueChangesReader) {
  Rig rig(following(), {.owner = 1});
  sightings.clear();
  rig.pass(Datagram{.fragment = 5}.frame());
  rig.pass(Datagram{.id = 8, .fragment = 5}.frame());
  rig.pass(Datagram{.fragment = 0x2003}.frame());
  EXPECT_THAT(rig.host.sent, IsEmpty());
  rig.aim_for_readers({1});
  rig.run();
  rig.pass(Datagram{.fragment = 0x2000}.frame());
  EXPECT_THAT(numbers_sent(rig), ElementsAre(3, 0, 2));
  EXPECT_THAT(sightings, testing::Each(sightings.at(0)));
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

TEST(EarlyFragments, FindAFirstThatCameByAnotherQueue) {
  Rig rig(following(), {}, {0, 1});
  sightings.clear();
  rig.host.offer(Datagram{.fragment = 3}.frame(), 0);
  rig.run();
  rig.host.offer(Datagram{.fragment = 0x2000}.frame(), 1);
  rig.idle_for(kSecond);
  EXPECT_THAT(sightings, ElementsAre(sightings.at(0), sightings.at(0)));
}

TEST(EarlyFragments, AreFewAndWaitBriefly) {
  Rig rig(following());
  constexpr std::uint16_t kOrphans = EarlyFragments::kCapacity + 2;
  for (std::uint16_t id = 0; id < kOrphans; ++id)
    rig.pass(Datagram{.id = id, .fragment = 3}.frame());
  EXPECT_THAT(numbers_sent(rig), ElementsAre(0, 1));
  rig.idle_for(2 * EarlyFragments::kLongestWait);
  EXPECT_EQ(rig.host.sent.size(), kOrphans);
}

TEST(EarlyFragments, DoNotWaitUnlessAFunctionFollowsConnections) {
  Rig rig(config_of({{"monitor"}}));
  EXPECT_THAT(rig.pass(Datagram{.fragment = 3}.frame()), testing::Not(IsEmpty()));
}

TEST(Services, AMembersAnswerFindsTheFlowToItsFront) {
  struct Case {
    std::string arguments;
    Datagram request;
    std::string member;
    std::uint16_t member_port;
  };
  const Datagram v6{.source = "2001:db8::1", .destination = "2001:db8::2"};
  for (auto [arguments, request, member, member_port] :
       {Case{R"({"front": "198.51.100.1:80", "member": "10.9.0.1:81"})", {}, "10.9.0.1", 81},
        Case{R"({"front": "198.51.100.1", "member": "10.9.0.1"})", {}, "10.9.0.1", 80},
        Case{R"({"front": "[2001:db8::2]:80", "member": "[fd00::1]:81"})", v6, "fd00::1", 81}}) {
    Rig rig(following(arguments));
    for (request.source_port = 1; request.source_port <= 50; ++request.source_port) {
      const FlowId flow = sighting_of(rig, request.frame()).flow;
      Datagram served = request;
      served.destination = member;
      served.destination_port = member_port;
      ASSERT_EQ(sighting_of(rig, served.reversed().frame()),
                (Sighting{flow, Direction::kReply, false}));
      ASSERT_EQ(sighting_of(rig, error_about(served)), (Sighting{flow, Direction::kReply, true}));
    }
    EXPECT_EQ(flows_in(rig), 50);
  }
}

TEST(Services, AMemberIsOnePortOfOneProtocolWithOneFront) {
  const std::string service = R"({"front": "198.51.100.1:80", "member": "10.9.0.1:81"})";
  Rig rig(following(service));
  for (const std::uint8_t protocol : {kTcp, kUdp}) rig.pass(Datagram{.protocol = protocol}.frame());
  rig.pass(Datagram{.destination = "10.9.0.1", .destination_port = 81, .protocol = kTcp}.frame());
  rig.pass(Datagram{.destination = "10.9.0.1", .destination_port = 82}.frame());
  EXPECT_EQ(flows_in(rig), 4);
  EXPECT_THAT(
      problems_of(config_of({{"follower", service},
                             {"follower", R"({"front": "1.1.1.1:80", "member": "10.9.0.1:81"})"}})),
      HasSubstr("member: is taken"));
}

TEST(Expiry, TheLongestWishWins) {
  Rig rig(config_of({{"follower", R"({"timeout": "1s"})"}, {"follower", R"({"timeout": "3s"})"}}));
  rig.pass(udp_from(1));
  rig.idle_for(2900 * kMillisecond);
  EXPECT_EQ(flows_in(rig), 1);
  rig.idle_for(kSecond);
  EXPECT_EQ(flows_in(rig), 0);
}

TEST(Expiry, OnlyARefusalEvictsAndOnlyUnansweredFlows) {
  Config config = following();
  config.max_flows = 10;
  Rig rig(config);
  for (int port = 1; port <= 10; ++port) rig.pass(udp_from(port));
  rig.pass(Datagram{.source_port = 1}.reversed().frame());
  rig.idle_for(kMinute);
  EXPECT_EQ(flows_in(rig), 10);

  EXPECT_THAT(rig.pass(udp_from(11)), IsEmpty());
  rig.idle_for(10 * kSecond);
  EXPECT_EQ(rig.total(&CoreStats::evicted), 9);
  EXPECT_EQ(sighting_of(rig, Datagram{.source_port = 1}.reversed().frame()).direction,
            Direction::kReply);
  EXPECT_THAT(rig.pass(udp_from(11)), testing::Not(IsEmpty()));
}

class Logs : public testing::Test {
 protected:
  Logs() { std::filesystem::create_directory(folder_); }
  ~Logs() override { std::filesystem::remove_all(folder_); }

  Config logging_to(const std::string& log) const {
    Config config = following(R"({"timeout": "1s", "log": ")" + log + R"("})");
    config.directory = folder_;
    return config;
  }
  std::vector<std::string> lines_of(const std::string& name) const {
    std::ifstream file(folder_ / name);
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

  std::filesystem::path folder_ = testing::TempDir() + "logs-" + std::to_string(getpid());
};

TEST_F(Logs, AppendFollowRotationAndEndWithTheFlowsLeft) {
  std::ofstream(folder_ / "log") << "earlier\n";
  Rig rig(logging_to("log"));
  LogWriter writer(rig.engine.shared_state());
  rig.pass(udp_from(1));
  rig.idle_for(2 * kSecond);
  writer.drain();
  std::filesystem::rename(folder_ / "log", folder_ / "log.1");
  rig.pass(udp_from(2));
  writer.finish(86'400 * kSecond + 1'500);
  EXPECT_THAT(lines_of("log.1"), ElementsAre("earlier", testing::EndsWith(R"("ending":0})")));
  EXPECT_THAT(lines_of("log"),
              ElementsAre(R"({"time":"1970-01-02T00:00:00.000001+0000","ending":3})"));
  EXPECT_THAT(writer.failures(), IsEmpty());
}

TEST_F(Logs, ExpiryWaitsForASlowWriterRatherThanLoseRecords) {
  Config config = logging_to("log");
  constexpr std::size_t kFlows = 70'000;
  config.max_flows = kFlows;
  Rig rig(config);
  for (std::size_t i = 0; i < kFlows; ++i) rig.host.offer(udp_from(1 + i % 1000, 1 + i / 1000));
  rig.idle_for(kMinute);
  EXPECT_THAT(flows_in(rig), testing::AllOf(testing::Gt(0), testing::Lt(kFlows)));
  rig.finish_logs();
  EXPECT_EQ(lines_of("log").size(), kFlows);
}

TEST_F(Logs, SayWhenAWriteFails) {
  Rig rig(logging_to("/dev/full"));
  LogWriter writer(rig.engine.shared_state());
  rig.pass(udp_from(1));
  writer.finish(0);
  EXPECT_THAT(writer.failures(),
              ElementsAre("/dev/full: records were lost: No space left on device"));
}

TEST_F(Logs, AreCheckedWithoutBeingCreated) {
  EXPECT_EQ(problems_of(logging_to("log")), "accepted");
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
  const std::pair<std::string, std::string> cases[] = {
      {".", "is a directory"},
      {"", "is not a file name"},
      {"nowhere/log", "there is no directory"},
      {"tcp://127.0.0.1:9", "is neither a file nor udp://"},
      {"udp://127.0.0.1", "a collector needs a port"},
      {"udp://localhost:9", "'localhost:9' is not an endpoint"}};
  for (const auto& [log, cause] : cases)
    EXPECT_THAT(problems_of(logging_to(log)), HasSubstr(cause));
}

TEST(JsonLines, KeepTextAsText) {
  struct Kept : Sink {
    void write(std::string_view unit) override { text = unit; }
    std::string text;
  } sink;
  JsonLine().add("a\"", JsonLine().add("b", "\\\n\xff")).write_to(sink);
  EXPECT_EQ(sink.text, "{\"a\\\"\":{\"b\":\"\\\\\\n\xef\xbf\xbd\"}}\n");
}

TEST(TcpStates, FollowRfc7857) {
  // Each step is S, A (both: B), F or R; in lower case it is a reply's.
  const std::pair<std::string_view, std::string_view> cases[] = {{"S", "new"},
                                                                 {"Sb", "new"},
                                                                 {"SbA", "established"},
                                                                 {"SsBb", "established"},
                                                                 {"Aa", "established"},
                                                                 {"AAA", "new"},
                                                                 {"SbAF", "established"},
                                                                 {"SbAFf", "closed"},
                                                                 {"SbAFfA", "closed"},
                                                                 {"SbAr", "closed"},
                                                                 {"SbArA", "established"},
                                                                 {"SbAS", "established"},
                                                                 {"SbAFfS", "new"},
                                                                 {"SbArSbA", "established"}};
  const std::map<int, std::uint8_t> flags{
      {'S', 0x02}, {'A', 0x10}, {'B', 0x12}, {'F', 0x11}, {'R', 0x04}};
  for (const auto& [steps, expected] : cases) {
    TcpState state{};
    for (const char step : steps) {
      state.observe(flags.at(std::toupper(step)),
                    std::islower(step) != 0 ? Direction::kReply : Direction::kForward);
    }
    EXPECT_EQ(state.name(), expected) << steps;
  }
}

}  // namespace
}  // namespace flowshift::test
