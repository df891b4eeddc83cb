// How `ids` follows streams and fragments, acts, and goes through a change.
#include <regex>

#include "modules/ids/stream/reassembler.h"
#include "tests/functions/ids_rig.h"
#include "workers/base/random.h"

namespace flowshift::test::intrusion {
namespace {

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
  EXPECT_EQ(alerts_on(client_.send(7, "GET /x")), 0) << "a retransmission is no new match";
  EXPECT_EQ(alerts_on(client_.send(13, "GET /x")), 1);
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
  EXPECT_EQ(std::regex_replace(finished_log(), std::regex(R"("flow_id":[1-9]\d*)"), "ID"),
            R"({"timestamp":"1970-01-01T00:00:00.000000+0000",ID,"event_type":"alert","version":1,)"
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

TEST_F(IdsTest, AStreamRuleAlertsOnceInAChunk) {
  start(kAlertOnAttack);
  Talk other = talk(7);
  other.ask("attack");
  other.ask("attack");
  EXPECT_EQ(count("alerts"), 1);
  other.ask(std::string(3000, '.'));
  EXPECT_EQ(count("alerts"), 2) << "the second, once its chunk is full";
}

TEST_F(IdsTest, AChangeRepeatsNoAlertUnlessTheRulesDiffer) {
  const std::string rules = kAlertOnAttack + "\nalert tcp any any -> any 80 (sid:2;)";
  start(rules);
  connect();
  EXPECT_EQ(alerts_on(client_.send(0, "attack")), 1);
  change_to("# The same.\n" + rules);
  EXPECT_EQ(alerts_on(client_.send(6, "benign")), 0);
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
