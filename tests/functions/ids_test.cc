#include <gmock/gmock.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "modules/ids/rules/rule_parser.h"
#include "modules/ids/stream/reassembler.h"
#include "tests/engine/support/rig.h"
#include "workers/base/random.h"
#include "workers/state/succession.h"

namespace flowshift::test::intrusion {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint8_t kSyn = TcpHeader::kSyn;
constexpr std::uint8_t kAck = TcpHeader::kAck;
constexpr std::uint8_t kRst = TcpHeader::kRst;

const std::string kAlertOnAttack = R"(alert ip any any -> any any (content:"attack"; sid:1;))";
const std::string kDropOnAttack = R"(drop ip any any -> any any (content:"attack"; sid:1;))";

Bytes bytes_of(const std::string& text) { return {text.begin(), text.end()}; }

// The headers of `datagram`, with `body` in place of its transport header and payload.
Bytes carrying(const Datagram& datagram, const Bytes& body) {
  const Bytes model = datagram.frame();
  Layout layout{};
  parse(model, model.size(), layout);
  const std::size_t length = layout.transport_offset - layout.network_offset + body.size();
  const Bytes frame = first(model, layout.transport_offset) + body;
  return layout.network == Network::kIpv4
             ? with_word(frame, layout.network_offset + 2, length)
             : with_word(frame, layout.network_offset + 4, length - 40);
}

Bytes udp(const std::string& text, const Datagram& datagram = {}) {
  return carrying(datagram,
                  words({datagram.source_port, datagram.destination_port, 8 + text.size(), 0}) +
                      bytes_of(text));
}

// One end of a TCP connection. Offsets count from the first byte after its SYN.
struct Peer {
  Bytes body(std::uint32_t offset, const std::string& text, std::uint8_t flags,
             std::uint32_t received) const {
    const std::uint32_t sequence = origin + offset;
    const std::uint32_t ack = peer_origin + received;
    return words({datagram.source_port, datagram.destination_port, sequence >> 16U, sequence,
                  ack >> 16U, ack, 0x5000U | flags, 512, 0, 0}) +
           bytes_of(text);
  }
  Bytes send(std::uint32_t offset, const std::string& text, std::uint8_t flags = kAck) const {
    return carrying(datagram, body(offset, text, flags, 0));
  }
  Bytes ack(std::uint32_t received) const {
    return carrying(datagram, body(0, "", kAck, received));
  }
  Bytes syn(std::uint8_t flags = kSyn) const { return send(-1, "", flags); }
  Peer other() const { return {datagram.reversed(), peer_origin, origin}; }

  Datagram datagram{.protocol = kTcp};
  std::uint32_t origin = 0xffff'fffe;  // So that every test crosses the wrap.
  std::uint32_t peer_origin = 70'000;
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
};

TEST(IdsParser, GivesTheCauseForEachRuleThatItCannotHonour) {
  const auto with = [](const std::string& options) {
    return "alert tcp any any -> any any (" + options + " sid:1;)";
  };
  const std::pair<std::string, std::string> cases[] = {
      {"reject tcp any any -> any any (sid:1;)", "the action 'reject' is not supported"},
      {"alert http any any -> any any (sid:1;)", "the protocol 'http' is not supported"},
      {"alert tcp any any <- any any (sid:1;)", "must be -> or <>"},
      {"alert tcp any -> any any (sid:1;)", "the header must be"},
      {"alert tcp any any -> any any (sid:1;", "options in parentheses"},
      {"alert tcp any any -> any any (rev:1;)", "no sid"},
      {"alert tcp 10.0.0 any -> any any (sid:1;)", "'10.0.0' is not an address"},
      {"alert tcp 10.0.0.0/33 any -> any any (sid:1;)", "from 0 to 32, not '33'"},
      {"alert tcp $NOWHERE any -> any any (sid:1;)", "'$NOWHERE' is not in 'vars'"},
      {"alert tcp $LOOP any -> any any (sid:1;)", "refers to itself"},
      {"alert tcp !any any -> any any (sid:1;)", "matches nothing"},
      {"alert tcp any [80 -> any any (sid:1;)", "do not match"},
      {"alert tcp any 9:1 -> any any (sid:1;)", "runs backwards"},
      {"alert tcp any 65536 -> any any (sid:1;)", "a port must be"},
      {"alert icmp any 8 -> any any (sid:1;)", "ICMP has no ports"},
      {"alert udp any any -> any any (flags:S; sid:1;)", "only TCP has flags"},
      {with("sid:2;"), "sid is given twice"},
      {with("flowbits:set,x;"), "the keyword 'flowbits' is not supported"},
      {with("flow:to_server,to_client;"), "contradicts"},
      {with("flow:only_frag;"), "'only_frag' is not supported"},
      {with(R"(flow:not_established; content:"a";)"), "not supported for TCP payloads"},
      {with("nocase;"), "needs a content before it"},
      {with(R"(content:!"a";)"), "a negated content"},
      {with(R"(content:"a;b";)"), "with each ';' escaped"},
      {with(R"(content:"|4|";)"), "not pairs of hex digits"},
      {with(R"(content:"|41";)"), "lacks a closing '|'"},
      {with(R"(content:"a\n";)"), "unknown escape"},
      {with(R"(content:"";)"), "is empty"},
      {with(R"(content:"abc"; depth:2;)"), "3 bytes cannot fit in 2"},
      {with(R"(content:"a"; content:"b"; distance:-1;)"), "a negative distance"},
      {with(R"(content:"a"; content:"b"; within:4; offset:1;)"), "cannot have both"},
      {with(R"(pcre:"/a+/"; content:"b"; within:4;)"), "relative to a pcre"},
      {with(R"(content:"a"; pcre:"/^b|c/R";)"), "cannot be joined exactly"},
      {with(R"(content:"a"; pcre:"/b)(c/R";)"), "cannot be joined exactly"},
      {with(R"(pcre:"/a/U";)"), "the pcre flag 'U'"},
      {with("flags:Q;"), "not TCP flags"},
      {with("dsize:5<>6;"), "dsize must be"},
      {with("msg:\"a\0\";"s), "NUL"},
      {with(std::string(ids::kMaxRuleLength, ' ')), "is over 65536 bytes"},
  };
  const ids::Variables variables = [](const std::string& name) {
    return name == "LOOP" ? std::optional("[$LOOP,$LOOP]"s) : std::nullopt;
  };
  for (const auto& [text, cause] : cases) {
    const ids::ParsedRules parsed = ids::parse_rules("# A comment.\n\n" + text, variables);
    ASSERT_EQ(parsed.problems.size(), 1) << text;
    EXPECT_THAT(parsed.rules, IsEmpty());
    EXPECT_EQ(parsed.problems[0].line, 3);
    EXPECT_THAT(parsed.problems[0].cause, HasSubstr(cause));
  }
}

TEST(IdsParser, ReadsFilesAsPeopleSaveThem) {
  const ids::ParsedRules parsed = ids::parse_rules(
      "\xef\xbb\xbf"
      "ALERT\tTCP any ANY -> [ 10.0.0.1 , ::1 ] any ( MSG: \"a\\;\\\"b\" ; \\ \r\n sid : 7 ) \r\n"
      "  # alert ip any any -> any any (sid:8;) \\\r\n"
      "alert ip any any -> any any (sid:9;)");
  EXPECT_THAT(parsed.problems, IsEmpty());
  ASSERT_EQ(parsed.rules.size(), 2);
  EXPECT_EQ(parsed.rules[0].message, "a;\"b");
  EXPECT_EQ(parsed.rules[0].sid, 7);
  EXPECT_EQ(parsed.rules[1].line, 4);
}

TEST(IdsParser, ReadsLinesThatEndInCrAlone) {
  const ids::ParsedRules parsed =
      ids::parse_rules("# A comment.\r\ralert ip any any -> any any \\\r(sid:9;)\r");
  ASSERT_EQ(parsed.rules.size(), 1);
  EXPECT_EQ(parsed.rules[0].line, 3);
}

TEST_F(IdsTest, WarnsOfEachRuleThatItLeavesOut) {
  const std::string rules = kAlertOnAttack + R"(
alert tcp any any -> any any (pcre:"/(a)\1/"; sid:2;)
alert tcp any any -> any any (content:"again"; sid:1;)
alert tcp any any -> any any (pcre:"/a*/"; sid:4;)
alert tcp any any -> any any (content:"a"; http_uri; sid:5;)
alert tcp any any -> any any (sid:6; content:")" +
                            std::string(5000, '.') + "\";)";
  EXPECT_THAT(
      warnings_of(configured(rules, R"(, "vars": {"HOMENET": "any"})")),
      ElementsAre(HasSubstr("a.rules:2: Vectorscan cannot match it: Back-references"),
                  HasSubstr("a.rules:3: sid 1 is already used at a.rules:1"),
                  HasSubstr("a.rules:4: Vectorscan cannot match it"),
                  HasSubstr("a.rules:5: the keyword 'http_uri'"),
                  HasSubstr("a.rules:6: Vectorscan cannot match it"), "no rule uses '$HOMENET'"));
}

TEST_F(IdsTest, RefusesWhatItCannotUseAtAll) {
  EXPECT_THAT(problems_of(configured("# Nothing.\n")), HasSubstr("a.rules has no usable rule"));
  EXPECT_THAT(problems_of(configured("nonsense")), HasSubstr("a.rules:1: a rule must end"));
  EXPECT_THAT(problems_of(configured(kAlertOnAttack, R"(, "reassembly_window": 5000)")),
              HasSubstr("reassembly_window: must be a size with its unit"));
  EXPECT_THAT(problems_of(configured(kAlertOnAttack, R"(, "vars": [])")),
              HasSubstr("vars: must be a mapping"));
  EXPECT_THAT(problems_of(config_of({{"ids", R"({"rules": "/no/such.rules"})"}})),
              HasSubstr("/no/such.rules: No such file"));
}

TEST_F(IdsTest, ReadsGzipUnlessItIsCutOff) {
  const Config config = configured("");
  const std::filesystem::path path = folder_ / "a.rules";
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, kAlertOnAttack.c_str());
  gzclose(file);
  EXPECT_EQ(problems_of(config), "accepted");
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 4);
  EXPECT_THAT(problems_of(config), HasSubstr("a.rules: unexpected end of file"));
}

TEST_F(IdsTest, PayloadOptionsMatchUpToTheirEdgesAndNoFurther) {
  struct Case {
    std::string options;
    std::vector<std::string> hits;
    std::vector<std::string> misses;
  };
  const Case cases[] = {
      {R"(content:"a|00 3B|\;.";)", {"xa\0;;."s}, {"xa\0;;x"s, "A\0;;."s}},
      {R"(content:"ab"; nocase; content:"cd";)", {"AB cd", "cd aB"}, {"ab CD", "ab"}},
      {R"(content:"ab"; offset:2; depth:3;)", {"..ab", ".\n.ab"}, {".ab..", "....ab"}},
      {R"(content:"ab"; offset:2;)", {"..ab", "ab.....ab"}, {".ab.."}},
      {R"(content:"ab"; startswith;)", {"ab."}, {".ab"}},
      {R"(content:"ab"; endswith;)", {".ab"}, {"ab.", "ab\n"}},
      {R"(content:"ab"; content:"cd"; distance:1; within:3;)",
       {"ab.cd", "ab\n.cd", "ab.....ab.cd"},
       {"abcd", "ab...cd", "cd.ab"}},
      {R"(content:"ab"; content:"bc"; distance:0;)", {"abbc", "ab...bc"}, {"abc", "bcab"}},
      {R"(pcre:"/a\d+.b/is";)", {"A12\nb"}, {"a.b"}},
      {R"(pcre:"/^ab$/";)", {"ab"}, {".ab", "ab."}},
      {R"(content:"id="; pcre:"/^[^a-z]{2}/R";)", {"id=42", "id=a id=42"}, {"id=a42"}},
      {R"(content:"id="; nocase; pcre:"/x|y./R";)",
       {"ID=..x", "id=y."},
       {"xid=", "id=X", "id=y\n"}},
      {R"(content:"a"; dsize:2<>4;)", {"a.."}, {"a.", "a..."}},
  };
  for (const auto& [options, hits, misses] : cases) {
    start("alert ip any any -> any any (" + options + " sid:1;)");
    // Only a rule about single packets, or about their ends, depends on how a stream is cut.
    const bool is_for_streams = !testing::Value(options, testing::ContainsRegex("dsize|ends|[$]"));
    Peer peer;
    const auto expect = [&](const std::string& text, std::uint64_t alerts) {
      SCOPED_TRACE(options + " on " + text);
      EXPECT_EQ(alerts_on(udp(text)), alerts);
      ++peer.datagram.source_port;
      EXPECT_EQ(alerts_on(peer.send(0, text)), alerts);
      if (!is_for_streams) return;
      ++peer.datagram.source_port;
      std::uint64_t found = alerts_on(peer.send(0, text.substr(0, 1)));
      for (std::size_t i = text.size(); --i != 0;)
        found += alerts_on(peer.send(i, text.substr(i, 1)));
      EXPECT_EQ(found, alerts);
    };
    for (const std::string& text : hits) expect(text, 1);
    for (const std::string& text : misses) expect(text, 0);
  }
}

TEST_F(IdsTest, HeadersSelectByAddressPortAndDirection) {
  const Datagram v4;  // 10.0.0.1:5000 to 198.51.100.1:80.
  const Datagram v6{.source = "2001:db8::1", .destination = "2001:db8:1::1"};
  const std::tuple<std::string, Datagram, std::uint64_t> cases[] = {
      {"udp $HOME_NET any -> $EXTERNAL_NET $WEB", v4, 1},
      {"udp $HOME_NET any -> $EXTERNAL_NET $WEB", v6, 1},
      {"udp $HOME_NET any -> $EXTERNAL_NET $WEB", v4.reversed(), 0},
      {"udp $HOME_NET any <> $EXTERNAL_NET $WEB", v4.reversed(), 1},
      {"tcp any any -> any any", v4, 0},
      {"udp [10.0.0.0/8,!10.0.0.1] any -> any any", v4, 0},
      {"udp [10.0.0.0/8,![10.0.0.0,10.0.0.2]] any -> any any", v4, 1},
      {"udp 10.0.0.1-10.0.0.9 5000: -> any :80", v4, 1},
      {"udp any 5001: -> any any", v4, 0},
      {"udp any any -> any [1:100,!80]", v4, 0},
      {"ip ::/0 any -> any any", v4, 0},
      {"ip 0.0.0.0/0 any -> any any", v6, 0},
      {"ip !10.0.0.0/8 any -> any !81", v6, 1},
  };
  for (const auto& [header, datagram, alerts] : cases) {
    rig_ = std::make_unique<Rig>(configured(
        "alert " + header + " (sid:1;)",
        R"(, "vars": {"HOME_NET": ["10.0.0.0/8", "2001:db8::/48"], "WEB": [80, "8000:8080"]})"));
    EXPECT_EQ(alerts_on(datagram.frame()), alerts) << header;
    EXPECT_EQ(alerts_on(datagram.frame()), 0) << "a header alone alerts once for a flow";
  }
}

TEST_F(IdsTest, TestsFlagsIcmpAndTheStateOfTheFlow) {
  start(R"(alert tcp any any -> any any (flags:SF,CE; sid:1;)
           alert icmp any any -> any any (itype:8; icode:<1; dsize:>12; sid:2;)
           alert udp any any -> any any (flow:established,to_server; sid:3;)
           alert tcp any any -> any any (flags:R+; sid:4;))");
  EXPECT_EQ(alerts_on(client_.syn()), 0);
  EXPECT_EQ(alerts_on(client_.syn(kSyn | TcpHeader::kFin | kAck)), 0);
  EXPECT_EQ(alerts_on(client_.syn(kSyn | TcpHeader::kFin | 0x40)), 1);
  EXPECT_EQ(alerts_on(client_.send(0, "", kRst | kAck)), 1);
  const Datagram echo{.destination_port = 0, .protocol = kIcmp};
  EXPECT_EQ(alerts_on(echo.frame()), 1);
  EXPECT_EQ(alerts_on(echo.reversed().frame()), 0);
  EXPECT_EQ(alerts_on(udp("")), 0);
  EXPECT_EQ(alerts_on(udp("", Datagram().reversed())), 0);
  EXPECT_EQ(alerts_on(udp("")), 1);
}

TEST_F(IdsTest, NegatedFlagsMatchUnlessAllAreSet) {
  for (const std::uint8_t flags : std::array<std::uint8_t, 4>{0, kSyn, kAck, kSyn | kAck}) {
    start("alert tcp any any -> any any (flags:!SA; sid:1;)");
    EXPECT_EQ(alerts_on(client_.syn(flags)), flags == (kSyn | kAck) ? 0 : 1) << int{flags};
  }
}

TEST_F(IdsTest, FindsAPatternSplitOutOfOrderAcrossShardMoves) {
  start(kAlertOnAttack, "", 3);
  connect();
  const Bytes segments[] = {client_.send(0, "an at"), client_.send(7, "ck!"),
                            client_.send(5, "ta")};
  for (CoreId core = 0; core < 3; ++core) {
    rig_->aim_for({.owner = core});
    rig_->run();
    EXPECT_EQ(alerts_on(segments[core]), core == 2 ? 1 : 0);
    EXPECT_EQ(rig_->host.sent.back().core, core) << "the shard did not move";
  }
  EXPECT_EQ(count("tcp_out_of_order"), 1);
}

TEST_F(IdsTest, FieldReport12BothDirectionsMeetSoTheHandshakeCompletes) {
  rig_ = std::make_unique<Rig>(configured(
      R"(alert tcp any any -> any any (flow:to_client; content:"hi"; sid:1;))", "", 4, 64));
  for (std::size_t shard = 0; shard < 64; ++shard) rig_->placement.routes[shard].owner = shard % 4;
  rig_->aim_for_readers({0});
  rig_->run();
  Random random(12);
  constexpr std::size_t kConnections = 200;
  for (std::size_t i = 0; i < kConnections; ++i) {
    const auto address = [&] {
      return (i % 2 == 0 ? "10.1.2." : "2001:db8::") + std::to_string(random.below(256));
    };
    const auto port = [&] { return static_cast<std::uint16_t>(1 + random.below(65535)); };
    const Peer client{.datagram = {address(), address(), port(), port(), kTcp}};
    connect(client);
    EXPECT_EQ(alerts_on(client.send(0, "hi")), 0);
    EXPECT_EQ(alerts_on(client.other().send(0, "hi")), 1);
  }
  EXPECT_EQ(count("tcp_handshakes"), kConnections);
  EXPECT_EQ(count("tcp_midstream"), 0);
  for (CoreId core = 0; core < 4; ++core) {
    EXPECT_NE(std::ranges::count(rig_->host.sent, core, &MemoryHost::Departure::core), 0);
  }
}

TEST_F(IdsTest, FieldReport17TagsMakeNoDifference) {
  for (const Bytes& link : {Bytes(), one_tag(), two_tags()}) {
    start(kDropOnAttack);
    const Peer client{.datagram = {.protocol = kTcp, .link = link}};
    // Padding is not payload.
    pass({client.send(0, "att") + Bytes(3), udp("att", {.link = link}) + bytes_of("ack")});
    EXPECT_TRUE(drops(client.send(3, "ack")));
    EXPECT_TRUE(drops(udp("attack", {.link = link})));
  }
}

TEST_F(IdsTest, ADroppedConnectionStaysDroppedButADatagramDoesNot) {
  start(kDropOnAttack);
  connect();
  pass({client_.send(3, "ack")});
  for (const Bytes& frame :
       {client_.send(0, "att"), client_.send(0, "xxx"), server_.ack(0), udp("attack")}) {
    EXPECT_TRUE(drops(frame));
  }
  // The SYN is of a new connection, and does not lift the block.
  pass({udp("att"), udp("ack"), client_.send(900, "", kSyn)});
  EXPECT_TRUE(drops(client_.send(6, "at once", kRst)));
  pass({client_.send(6, "", kRst)});
  rig_->idle_for(kHour);
  EXPECT_TRUE(drops(client_.send(6, "later")));
  EXPECT_EQ(rig_->drops(), (Counts{{"ids_rule", 2}, {"ids_blocked_flow", 4}}));
}

TEST_F(IdsTest, PassOutranksDropAndLastsForTheConnection) {
  start(kDropOnAttack + "\npass ip any any -> any any (content:\"friend\"; sid:2;)");
  connect();
  pass({client_.send(0, "attack friend"), server_.send(0, "attack"), udp("attack friend")});
  EXPECT_EQ(count("alerts"), 0);
  EXPECT_TRUE(drops(udp("attack")));
  const Peer next{.origin = 5, .peer_origin = 6};
  connect(next);
  EXPECT_TRUE(drops(next.send(0, "attack")));
}

TEST_F(IdsTest, AnchorsHoldAtTheStartOfTheStreamAndOfEachSegment) {
  start(R"(alert tcp any any -> any 80 (content:"GET /x"; depth:6; sid:1;))");
  connect();
  EXPECT_EQ(alerts_on(client_.send(0, ".GET /x")), 0);
  EXPECT_EQ(alerts_on(client_.send(7, "GET /x")), 1);
  EXPECT_EQ(alerts_on(client_.send(13, "GET /x")), 0) << "a rule alerts once in a direction";
}

TEST_F(IdsTest, DecoysDoNotHideASplitPattern) {
  const Peer impostor{.origin = 123'456};
  const std::vector<Bytes> decoys[] = {
      {client_.send(3, "xxx", kRst | kAck), impostor.syn()},
      {impostor.syn(), impostor.syn(kSyn | kAck)},
      {client_.send(3, "xxx", 0)},
      {client_.send(3, "", TcpHeader::kFin | kAck)},
      {client_.send(50'000'000, "xxx")},
      {client_.send(0, "xxx")},
      {client_.send(4, "xx")},
  };
  for (const auto& decoy : decoys) {
    start(kAlertOnAttack);
    connect();
    pass({client_.send(0, "att")});
    for (const Bytes& frame : decoy) pass({frame});
    EXPECT_EQ(alerts_on(client_.send(3, "ack")), 1) << "decoy " << &decoy - decoys;
  }
}

TEST_F(IdsTest, OddHandshakesLeaveRolesAndPlacesRight) {
  const Peer wrong{.origin = 123'456, .peer_origin = 654'321};
  const Peer wrong_server{.datagram = server_.datagram, .origin = 9, .peer_origin = client_.origin};
  const Bytes answer = server_.syn(kSyn | kAck);
  const std::vector<Bytes> openings[] = {
      {wrong.syn(), client_.syn(), wrong.syn(), answer},
      {client_.send(-1, "ignored", kSyn), answer},
      {client_.syn(), wrong_server.syn(kSyn | kAck), answer},
      {client_.syn(), server_.ack(0), server_.syn(), client_.syn(kSyn | kAck), server_.ack(0)},
      {wrong.syn(kSyn | kAck), client_.syn(), answer},
      {answer},
  };
  for (const auto& opening : openings) {
    start(R"(alert tcp any any -> any any (flow:to_server; content:"ping"; sid:1;)
             alert tcp any any -> any any (flow:to_client; content:"pong"; sid:2;))");
    for (const Bytes& frame : opening) pass({frame});
    pass({client_.send(2, "ng"), client_.send(0, "pi"), server_.send(2, "ng"),
          server_.send(0, "po")});
    EXPECT_EQ(count("alerts"), 2) << "opening " << &opening - openings;
  }
}

TEST_F(IdsTest, ARetransmissionThatDiffersIsScannedToo) {
  start(kAlertOnAttack);
  connect();
  pass({client_.send(0, "benign")});
  EXPECT_EQ(alerts_on(client_.send(0, "attack")), 1);
  EXPECT_EQ(alerts_on(client_.send(0, "attack")), 0);
  EXPECT_EQ(count("tcp_retransmitted"), 2);
}

TEST_F(IdsTest, PicksUpMidstreamAndTakesTheLowerPortForTheServer) {
  start(R"(alert tcp any any -> any any (flow:established,to_client; content:"attack"; sid:1;))");
  pass({server_.send(500, "att"), client_.send(0, "attack")});
  EXPECT_EQ(alerts_on(server_.send(503, "ack")), 1);
  EXPECT_EQ(count("alerts"), 1);
  EXPECT_EQ(count("tcp_midstream"), 2);
}

TEST_F(IdsTest, NothingMatchesAcrossAGapAndScanningResumesAfterIt) {
  start(kAlertOnAttack);
  connect();
  rig_->pass(first(client_.send(0, "att..."), 57), 60);
  pass({client_.send(6, "ack att"), client_.send(20, "ack att"), client_.send(27, "ack")});
  EXPECT_EQ(count("alerts"), 0);
  EXPECT_EQ(alerts_on(server_.ack(30)), 1);
  EXPECT_EQ(count("truncated"), 1);
  EXPECT_EQ(count("tcp_gaps"), 2);
  EXPECT_EQ(count("tcp_gap_bytes"), 3 + 7);
}

TEST_F(IdsTest, AOneSidedStreamGivesUpAHoleAtTheWindow) {
  start(kAlertOnAttack, R"(, "reassembly_window": "4KiB")");
  pass({client_.send(0, "."), client_.send(4094, "att")});
  EXPECT_EQ(alerts_on(client_.send(4097, "ack")), 1);
  EXPECT_EQ(count("tcp_no_room"), 1);
}

TEST_F(IdsTest, StrictDropsWhatItCannotBeSureOfAndPagesReturnWithTheFlow) {
  start(kAlertOnAttack, R"(, "strict": true, "reassembly_memory": "4KiB")");  // One page.
  const Peer second{.datagram = {.source_port = 5001, .protocol = kTcp}};
  connect();
  pass({client_.send(10, "abc"), client_.send(11, "bcd")});
  EXPECT_TRUE(drops(client_.send(12, "x")));
  connect(second);
  EXPECT_TRUE(drops(second.send(10, "abc")));
  EXPECT_EQ(rig_->drops(), (Counts{{"ids_conflict", 1}, {"ids_no_room", 1}}));
  rig_->idle_for(3 * kHour);
  EXPECT_EQ(count("tcp_abandoned"), 1);
  connect(second);
  pass({second.send(10, "abc")});
}

TEST_F(IdsTest, TcpIsFollowedThroughFragmentsInEitherOrder) {
  for (const bool is_ipv6 : {false, true}) {
    const Peer client{
        .datagram = {is_ipv6 ? "::1" : "10.0.0.1", is_ipv6 ? "::2" : "10.0.0.2", 5000, 80, kTcp}};
    const auto fragment = [&](std::uint16_t offset, bool more, const Bytes& body) {
      Datagram datagram = client.datagram;
      if (is_ipv6) {
        datagram.first_extension = protocol::kFragment;
        datagram.options = words({kTcp << 8U, offset | (more ? 1U : 0U), 0, 7});
      } else {
        datagram.fragment = offset / 8 | (more ? 0x2000 : 0);
      }
      return carrying(datagram, body);
    };
    std::vector fragments{fragment(0, true, client.body(0, ".att", kAck, 0)),
                          fragment(24, true, bytes_of("ack.....")),
                          fragment(32, false, bytes_of("."))};
    for (int order = 0; order < 2; ++order) {
      start(kAlertOnAttack);
      for (const Bytes& frame : fragments) rig_->pass(frame);
      EXPECT_EQ(count("alerts"), 1);
      EXPECT_EQ(count("fragments"), 3);
      std::ranges::reverse(fragments);
    }
  }
}

TEST_F(IdsTest, TcpOptionsMaySpanFragments) {
  for (std::size_t header = 20; header <= 60; header += 4) {
    start(R"(alert tcp any any -> any any (content:"an attack"; depth:9; sid:1;))");
    connect();
    const std::string options(header - 20, '\1');
    const Bytes body =
        with_word(client_.body(0, options + "an attack", kAck, 0), 12, header << 10U | kAck);
    for (std::size_t offset = 0, end = 24; offset < body.size(); offset = end, end += 8) {
      Datagram datagram = client_.datagram;
      datagram.fragment = offset / 8 | (end < body.size() ? 0x2000 : 0);
      const std::span piece = std::span(body).first(std::min(end, body.size())).subspan(offset);
      pass({carrying(datagram, {piece.begin(), piece.end()})});
    }
    EXPECT_EQ(count("alerts"), 1) << header;
    EXPECT_EQ(count("payload_bytes"), 9) << header;
  }
}

TEST_F(IdsTest, ALaterUdpFragmentIsScannedButIsNoStart) {
  start(R"(alert udp any any -> any 80 (content:"attack"; sid:1;)
           alert udp any any -> any 80 (content:"attack"; startswith; sid:2;))");
  pass({udp("12345678", {.fragment = 0x2000}), carrying({.fragment = 2}, bytes_of("attack"))});
  EXPECT_EQ(count("rule_1:1"), 1);
  EXPECT_EQ(count("rule_1:2"), 0);
}

TEST_F(IdsTest, LogsAlertsAsEve) {
  start(R"(drop tcp any any -> any any (msg:"a \"b\""; content:"attack"; classtype:c; priority:1; \
           sid:7; rev:2;))",
        R"(, "log": "eve.json")");
  rig_->pass(client_.send(0, "attack"));
  rig_->finish_logs();
  std::stringstream log;
  log << std::ifstream(folder_ / "eve.json").rdbuf();
  EXPECT_EQ(log.str(),
            R"({"timestamp":"1970-01-01T00:00:00.000000+0000","event_type":"alert","version":1,)"
            R"("src_ip":"10.0.0.1","src_port":5000,"dest_ip":"198.51.100.1","dest_port":80,)"
            R"("proto":"TCP","direction":"to_server","alert":{"action":"blocked","gid":1,)"
            R"("signature_id":7,"rev":2,"signature":"a \"b\"","category":"c","severity":1}})"
            "\n");
}

constexpr int kSkipped = -1;

struct Transcript {
  void read(ids::Bytes bytes) { stream.insert(stream.end(), bytes.begin(), bytes.end()); }
  void skip(std::uint32_t count) { stream.insert(stream.end(), count, kSkipped); }

  std::vector<int> stream;
};

// The policy of docs/functions/ids.md, a byte at a time, with offsets that do not wrap.
struct PlainModel {
  void advance_to(std::size_t target) {
    while (stream.size() < target || held.contains(stream.size())) {
      const auto byte = held.find(stream.size());
      stream.push_back(byte == held.end() ? kSkipped : byte->second);
    }
  }
  void acknowledge(std::size_t offset) {
    acknowledged = offset;
    if (held.lower_bound(stream.size()) != held.end()) advance_to(offset);
  }
  // True for a conflict.
  bool add(std::size_t start, const Bytes& captured, std::size_t size, std::size_t window) {
    bool conflicts = false;
    for (std::size_t i = std::max(start, stream.size()); i < start + captured.size(); ++i) {
      conflicts |= held.contains(i) && held[i] != captured[i - start];
    }
    advance_to(std::min(start, acknowledged.value_or(0)));
    if (start > stream.size() && start + size - stream.size() <= window) {
      for (std::size_t i = 0; i < captured.size(); ++i) held.emplace(start + i, captured[i]);
    } else if (start <= stream.size() || !acknowledged) {
      advance_to(start);
      while (stream.size() < start + captured.size())
        stream.push_back(captured[stream.size() - start]);
      advance_to(start + size);
    }
    return conflicts;
  }

  std::vector<int> stream;
  std::map<std::size_t, std::uint8_t> held;
  std::optional<std::size_t> acknowledged;
};

TEST(IdsReassembly, AgreesWithAPlainModelAndReturnsEveryPage) {
  constexpr std::uint32_t kWindow = 6000;
  constexpr std::size_t kPages = kWindow / ids::Page::kSize + 2;  // The most that a window touches.
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    Random random(seed);
    ids::Reassembly shared{.pool = ids::PagePool(kPages * sizeof(ids::Page)), .window = kWindow};
    const auto origin = static_cast<ids::Sequence>(-random.below(20'000));
    const std::size_t longest = seed % 3 == 0 ? 12 : 2500;
    ids::Reassembler reassembler{};
    reassembler.begin(origin, shared.pool);
    Transcript transcript;
    PlainModel model;
    for (int step = 0; step < 50; ++step) {
      const std::size_t next = model.stream.size();
      const std::size_t start =
          random.chance(0.2) ? next : next - std::min(next, longest) + random.below(4 * longest);
      if (seed % 2 == 0 && random.chance(0.1)) {
        reassembler.acknowledge(origin + start, shared.pool, transcript);
        model.acknowledge(start);
      } else {
        const std::uint32_t size = 1 + random.below(longest);
        Bytes captured(random.chance(0.1) ? random.below(size) : size);
        const bool lies = random.chance(0.3);
        for (std::size_t i = 0; i < captured.size(); ++i) captured[i] = (start + i + lies) % 251;

        const bool conflicts =
            reassembler.add(origin + start, {captured, size}, shared, transcript).conflicts;
        ASSERT_EQ(conflicts, model.add(start, captured, size, kWindow)) << seed << ", " << step;
      }
      ASSERT_TRUE(transcript.stream == model.stream) << "seed " << seed << ", step " << step;
    }
    reassembler.clear(shared.pool);
    for (std::size_t page = 0; page < kPages; ++page) ASSERT_NE(shared.pool.take(), 0);
    ASSERT_EQ(shared.pool.take(), 0);
  }
}

TEST_F(IdsTest, AChangeRepeatsNoAlertUnlessTheRulesDiffer) {
  const std::string rules = kAlertOnAttack + "\nalert tcp any any -> any 80 (sid:2;)";
  start(rules);
  connect();
  EXPECT_EQ(alerts_on(client_.send(0, "attack")), 1);
  change_to("# The same.\n" + rules);
  EXPECT_EQ(alerts_on(client_.send(6, "attack")), 0);
  change_to("alert tcp any any -> any 80 (sid:3;)");
  EXPECT_EQ(alerts_on(client_.send(12, "attack")), 1);
}

TEST_F(IdsTest, AFlowIsBlockedForAsLongAsItsRuleStands) {
  const std::string rule = R"(drop tcp $LAN any -> any any (content:"attack"; sid:1;))";
  const std::string lan = R"(, "vars": {"LAN": "10.0.0.0/8"})";
  start(rule, lan);
  connect();
  EXPECT_TRUE(drops(client_.send(0, "attack")));
  change_to("alert udp any any -> any any (sid:2;)\n" + rule, lan);
  EXPECT_TRUE(drops(client_.send(6, "more")));
  change_to(rule, R"(, "vars": {"LAN": "172.16.0.0/12"})");
  pass({client_.send(0, "attack")});
}

TEST_F(IdsTest, APassedFlowIsInspectedAgainOnceItsRuleIsGone) {
  start(R"(pass tcp any any -> any any (content:"hello"; sid:2;))");
  connect();
  pass({client_.send(0, "hello"), client_.send(5, "attack")});
  change_to(kDropOnAttack);
  pass({client_.send(11, "att")});
  EXPECT_TRUE(drops(client_.send(14, "ack")));
}

}  // namespace
}  // namespace flowshift::test::intrusion
