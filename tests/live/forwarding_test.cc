// The routed hop and the bump in the wire, on ports that are only memory.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "tests/engine/support/frames.h"
#include "tests/live/memory_port.h"
#include "workers/live/input_queue.h"
#include "workers/live/port_map.h"
#include "workers/live/router/router.h"

namespace flowshift::test::forwarding {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Counts = std::map<std::string_view, std::uint64_t>;

constexpr PortId kInside = 0;
constexpr PortId kOutside = 1;

Bytes own_mac(PortId port) { return {2, 0, 0, 0, 0, port}; }
Bytes station(std::uint8_t number) { return {2, 0, 0, 0, 1, number}; }
Bytes everyone() { return Bytes(6, 0xff); }
Bytes from(const Bytes& bytes, std::ptrdiff_t offset) {
  return {bytes.begin() + offset, bytes.end()};
}

Bytes ip(const std::string& text) {
  Bytes bytes(4);
  inet_pton(AF_INET, text.c_str(), bytes.data());
  return bytes;
}

Bytes addressed(const Bytes& frame, const Bytes& destination, const Bytes& source) {
  return destination + source + from(frame, 12);
}

// Changes a word of an IPv4 header that has no options, and keeps its checksum right.
Bytes with_ip_word(const Bytes& frame, std::size_t offset, std::size_t value) {
  const Bytes changed = with_word(with_word(frame, 14 + offset, value), 24, 0);
  return with_word(changed, 24, internet_checksum(first(from(changed, 14), 20)));
}

Bytes with_ttl(const Bytes& frame, std::size_t ttl) {
  return with_ip_word(frame, 8, ttl << 8U | frame[23]);
}

Bytes arriving_on(PortId port, const Datagram& datagram) {
  return addressed(datagram.frame(), own_mac(port), station(7));
}

Bytes arp(const Bytes& destination, std::size_t operation, const Bytes& sender_mac,
          const std::string& sender, const Bytes& target_mac, const std::string& target) {
  return destination + sender_mac + words({0x0806, 1, 0x0800, 0x0604, operation}) + sender_mac +
         ip(sender) + target_mac + ip(target);
}

Bytes who_has(const std::string& target, const Bytes& sender_mac, const std::string& sender) {
  return arp(everyone(), 1, sender_mac, sender, Bytes(6), target);
}

// As the inside port sends it to station 7.
Bytes icmp_from(const std::string& source, const Bytes& message) {
  const Bytes header = words({0x0800, 0x4500, 20 + message.size(), 0, 0, 0x4001, 0});
  const Bytes frame = station(7) + own_mac(kInside) + header + ip(source) + ip("10.0.0.7") +
                      with_word(message, 2, internet_checksum(with_word(message, 2, 0)));
  return with_ip_word(frame, 6, 0x4000);
}

class Hop : public testing::Test {
 protected:
  ~Hop() override {
    router.abandon(tx_ports);
    std::uint64_t accounted = tx_ports.packets_out();
    for (const auto& [reason, count] : drops()) accounted += count;
    EXPECT_EQ(accounted, received);
  }

  // `chain` stands for the network functions.
  void receive(PortId port, Bytes frame, void (*chain)(Packet&) = [](Packet&) {}) {
    ++received;
    Packet packet = packet_of(std::move(frame), port);
    if (router.admit({&packet, 1}, tx_ports, now) == 0) return;
    chain(packet);
    EXPECT_EQ(router.send(Batch(std::array{&packet}), tx_ports, now), 1);
  }

  void wait(Nanos duration) { router.admit({}, tx_ports, now += duration); }

  void gateway_answers(std::uint8_t mac = 254) {
    receive(kOutside, arp(own_mac(kOutside), 2, station(mac), "203.0.113.254", own_mac(kOutside),
                          "203.0.113.1"));
  }

  Counts drops() const {
    Counts counts;
    for (std::size_t reason = 0; reason < kDropNames.size(); ++reason) {
      if (const auto count = tx_ports.dropped(static_cast<Drop>(reason)))
        counts[kDropNames[reason]] = count;
    }
    return counts;
  }

  static Bytes outbound(std::uint16_t id = 7) {
    return arriving_on(kInside, {.source = "10.0.0.7", .id = id});
  }
  static Bytes forwarded(std::uint16_t id = 7, std::uint8_t mac = 254) {
    return with_ttl(addressed(outbound(id), station(mac), own_mac(kOutside)), 63);
  }
  static Bytes request_for_gateway() {
    return who_has("203.0.113.254", own_mac(kOutside), "203.0.113.1");
  }

  MemoryPort inside{{.address = "10.0.0.1/16", .routes = {{"10.8.0.0/16", "10.0.0.254"}}}, kInside};
  MemoryPort outside{{.address = "203.0.113.1/24",
                      .routes = {{"0.0.0.0/0", "203.0.113.254"}},
                      .proxy_arp = {"203.0.113.16/28"}},
                     kOutside};
  std::array<Port*, 2> ports{&inside, &outside};
  HeapDriver driver;
  TxPorts tx_ports{0, driver, ports};
  Router router{ports};
  Nanos now = kHour;
  std::uint64_t received = 0;
};

TEST_F(Hop, AnswersArpForItsAddressAndItsProxiedPrefixesOnTheirPortOnly) {
  for (const char* target : {"203.0.113.1", "203.0.113.20"}) {
    receive(kOutside, who_has(target, station(9), "203.0.113.9"));
    EXPECT_THAT(outside.take_sent(), ElementsAre(arp(station(9), 2, own_mac(kOutside), target,
                                                     station(9), "203.0.113.9")));
    receive(kInside, who_has(target, station(9), "10.0.0.9"));
  }
  receive(kOutside, who_has("203.0.113.32", station(9), "203.0.113.9"));
  receive(kOutside, who_has("203.0.113.20", station(9), "203.0.113.20"));
  EXPECT_THAT(outside.take_sent(), IsEmpty());
  EXPECT_THAT(inside.take_sent(), IsEmpty());
  EXPECT_EQ(drops(), (Counts{{"arp", 6}}));
}

TEST_F(Hop, HoldsPacketsInOrderWhileItAsksOnce) {
  std::vector<Bytes> expected;
  for (std::size_t id = 0; id < Resolver::kHeldForEach + 2; ++id) receive(kInside, outbound(id));
  for (std::size_t id = 0; id < Resolver::kHeldForEach; ++id) expected.push_back(forwarded(id));
  EXPECT_THAT(outside.take_sent(), ElementsAre(request_for_gateway()));
  gateway_answers();
  receive(kInside, outbound(999));
  expected.push_back(forwarded(999));
  EXPECT_EQ(outside.take_sent(), expected);
  EXPECT_EQ(drops(), (Counts{{"arp", 1}, {"neighbour_hold_full", 2}}));
}

TEST_F(Hop, GivesUpOnASilentNeighbourAfterThreeRequests) {
  gateway_answers();
  receive(kOutside, arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.0.0.9"}));
  for (int second = 0; second < 5; ++second) wait(kSecond);
  EXPECT_EQ(inside.take_sent().size(), 3);
  EXPECT_EQ(drops(), (Counts{{"arp", 1}, {"no_neighbour", 1}}));
}

TEST_F(Hop, CallsASilentGatewayDeadAndKeepsAskingIt) {
  receive(kInside, outbound());
  for (int second = 0; second < 5; ++second) wait(kSecond);
  EXPECT_EQ(outside.take_sent(), std::vector(6, request_for_gateway()));
  EXPECT_EQ(drops(), (Counts{{"no_neighbour", 1}}));
  EXPECT_TRUE(router.next_hops(kOutside).front().is_dead);
  gateway_answers();
  EXPECT_FALSE(router.next_hops(kOutside).front().is_dead);
}

TEST_F(Hop, RefreshesANeighbourInUseWithoutAPauseAndForgetsAnIdleOne) {
  gateway_answers();
  receive(kInside, outbound(1));
  wait(Resolver::kFreshFor);
  receive(kInside, outbound(2));
  gateway_answers(99);
  receive(kInside, outbound(3));
  EXPECT_THAT(outside.take_sent(),
              ElementsAre(forwarded(1), request_for_gateway(), forwarded(2), forwarded(3, 99)));

  gateway_answers();
  wait(Resolver::kFreshFor);
  EXPECT_THAT(outside.take_sent(), IsEmpty());
  receive(kInside, outbound());
  EXPECT_THAT(outside.take_sent(), ElementsAre(request_for_gateway()));
}

TEST_F(Hop, FollowsAnAnnouncementButNotOneFromAnotherPort) {
  gateway_answers();
  receive(kOutside, who_has("203.0.113.254", station(99), "203.0.113.254"));
  receive(kInside, who_has("10.0.0.1", station(66), "203.0.113.254"));
  receive(kInside, outbound());
  EXPECT_THAT(outside.take_sent(), ElementsAre(forwarded(7, 99)));
}

TEST_F(Hop, AScanIsBoundedAndDisplacesNoLiveNeighbour) {
  receive(kInside, who_has("10.0.0.1", station(7), "10.0.0.7"));
  Bytes inbound = arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.0.0.7"});
  for (std::size_t host = 256; host < 40'000; ++host)
    receive(kOutside, with_word(inbound, 32, host));
  EXPECT_EQ(inside.take_sent().size(), 1 + 256);
  receive(kOutside, inbound);
  EXPECT_THAT(inside.take_sent(),
              ElementsAre(with_ttl(addressed(inbound, station(7), own_mac(kInside)), 63)));
}

TEST_F(Hop, AnswersAPingEvenOneWithOptionsAndPadding) {
  Datagram ping{.source = "10.0.0.7", .destination = "203.0.113.1", .protocol = kIcmp};
  const Bytes reply = icmp_from("203.0.113.1", with_word(from(ping.frame(), 34), 0, 0));
  receive(kInside, arriving_on(kInside, ping));
  ping.options = Bytes(4, 1);
  receive(kInside, arriving_on(kInside, ping) + Bytes(5, 0xee));
  EXPECT_THAT(inside.take_sent(), ElementsAre(reply, reply));
  EXPECT_EQ(drops(), (Counts{{"ping", 2}}));
}

TEST_F(Hop, QuotesAnExpiredPacketAsItWasSentAtALimitedRate) {
  const Bytes expired = with_ttl(outbound(), 1);
  const Bytes error = icmp_from("10.0.0.1", words({0x0b00, 0, 0, 0}) + from(expired, 14));
  for (int i = 0; i < 100; ++i) receive(kInside, expired);
  EXPECT_EQ(inside.take_sent(), std::vector(50, error));
  wait(10 * kMillisecond);
  for (int i = 0; i < 100; ++i) receive(kInside, expired);
  EXPECT_EQ(inside.take_sent().size(), 10);
  EXPECT_EQ(drops(), (Counts{{"ttl_exceeded", 200}}));
}

TEST_F(Hop, SendsNoErrorAboutAnErrorALaterFragmentOrADamagedHeader) {
  const Bytes echo = arriving_on(kInside, {.source = "10.0.0.7", .protocol = kIcmp});
  receive(kInside, with_ttl(with_word(echo, 34, 0x0b00), 1));
  receive(kInside, with_ttl(arriving_on(kInside, {.source = "10.0.0.7", .fragment = 2}), 1));
  receive(kInside, with_word(with_ttl(outbound(), 1), 24, 0x1234));
  EXPECT_THAT(inside.take_sent(), IsEmpty());
  EXPECT_EQ(drops(), (Counts{{"ttl_exceeded", 3}}));
}

TEST_F(Hop, NamesTheSmallestMtu) {
  const Bytes big = with_ip_word(first(outbound(), 14 + 1401), 2, 1401);
  receive(kInside, big);
  const Bytes whole = with_ip_word(big, 6, 0x4000);
  receive(kInside, whole);
  EXPECT_THAT(inside.take_sent(),
              ElementsAre(icmp_from("10.0.0.1",
                                    words({0x0304, 0, 0, 1400}) + first(from(whole, 14), 548))));
  EXPECT_EQ(drops(), (Counts{{"too_long", 2}}));
}

TEST_F(Hop, APacketToItsOwnAddressReachesTheChainAndIsRoutedAsRewritten) {
  const Bytes reply = arriving_on(
      kOutside, {.source = "198.51.100.1", .destination = "203.0.113.1", .protocol = kTcp});
  receive(kOutside, reply,
          [](Packet& packet) { std::ranges::copy(ip("10.8.0.5"), packet.data + 30); });
  EXPECT_THAT(inside.take_sent(), ElementsAre(who_has("10.0.0.254", own_mac(kInside), "10.0.0.1")));
  EXPECT_THAT(drops(), IsEmpty());
  receive(kOutside, reply);
  EXPECT_EQ(drops(), (Counts{{"for_router", 1}}));
}

TEST_F(Hop, NamesEachDrop) {
  gateway_answers();
  outside.is_full = true;
  const auto from_outside = [](const char* source, const char* destination = "10.0.0.7") {
    return arriving_on(kOutside, {.source = source, .destination = destination});
  };
  const Bytes plain = from_outside("198.51.100.1");
  for (const auto& [frame, reason] : std::vector<std::pair<Bytes, std::string_view>>{
           {from_outside("10.0.0.9"), "reverse_path"},
           {from_outside("10.8.1.1"), "reverse_path"},
           {from_outside("203.0.113.1"), "reverse_path"},
           {from_outside("203.0.113.17"), "reverse_path"},
           {from_outside("127.0.0.1"), "not_routable"},
           {from_outside("198.51.100.1", "224.0.0.5"), "not_routable"},
           {from_outside("198.51.100.1", "10.0.255.255"), "not_routable"},
           {addressed(plain, everyone(), station(7)), "not_routable"},
           {addressed(plain, station(8), station(7)), "other_host"},
           {from_outside("2001:db8::1", "2001:db8::2"), "not_ipv4"},
           {arriving_on(kOutside, {.link = one_tag()}), "not_ipv4"},
           {first(plain, plain.size() - 1), "malformed"},
           {from_outside("198.51.100.1", "203.0.113.17"), "for_router"},
           {from_outside("198.51.100.1", "198.51.100.2"), "tx_queue_full"}}) {
    Counts expected = drops();
    ++expected[reason];
    receive(kOutside, frame);
    EXPECT_EQ(drops(), expected) << testing::PrintToString(frame);
  }
}

TEST_F(Hop, AccountsForEveryCutAndDamagedFrame) {
  std::mt19937 random(1);
  gateway_answers();
  const Datagram ping{.source = "10.0.0.7", .destination = "10.0.0.1", .protocol = kIcmp};
  for (const Bytes& whole : {outbound(), with_ttl(outbound(), 1), arriving_on(kInside, ping),
                             who_has("10.0.0.1", station(7), "10.0.0.7")}) {
    for (int i = 0; i < 5000; ++i, now += kMillisecond) {
      Bytes frame = whole;
      frame[random() % frame.size()] = random();
      receive(kInside, i % 4 == 0 ? first(frame, random() % frame.size()) : frame);
    }
  }
  EXPECT_GT(tx_ports.packets_out(), 1000);
  EXPECT_GT(drops()["malformed"], 1000);
}

TEST_F(Hop, AQueueOfScreenedFramesDoesNotSeemEmpty) {
  inside.arriving.assign(3 * kBatch, addressed(outbound(), station(8), station(7)));
  inside.arriving.push_back(outbound());
  received = inside.arriving.size();
  InputQueue queue(0, ports);
  std::array<Packet, kBatch> packets;
  ASSERT_EQ(queue.receive(0, packets, router, tx_ports, now), 1);
  router.send(Batch(std::array{packets.data()}), tx_ports, now);
  EXPECT_EQ(queue.status().delivered, 1);
  EXPECT_EQ(queue.status().screened, 3 * kBatch);
}

TEST_F(Hop, NoPacketMayOvertakeOneThatIsStillInTheMailbox) {
  const std::array links{Link(inside)};
  const Neighbour neighbour{.address = Be32{0x0a000007}, .port = kInside};
  Resolver resolver(links);
  resolver.learn(neighbour, {2, 0, 0, 0, 1, 7}, true);
  resolver.serve(tx_ports, now);
  ASSERT_TRUE(resolver.find(neighbour));
  ++received;
  resolver.deliver(packet_of(outbound(), kInside), neighbour, tx_ports);
  EXPECT_FALSE(resolver.find(neighbour));
  resolver.serve(tx_ports, now);
  EXPECT_EQ(inside.take_sent().size(), 1);
  EXPECT_TRUE(resolver.find(neighbour));
}

// Two cores take turns with one flow, as in hand-offs, while a third takes each neighbour's answer.
TEST_F(Hop, AFlowKeepsItsOrderAcrossCoresWhileItsNeighbourAnswers) {
  constexpr std::size_t kNeighbours = 200;
  constexpr std::size_t kEach = 16;
  const Bytes inbound =
      arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.0.0.7"});
  std::atomic<std::size_t> turn = 0;
  const auto run_core = [&](CoreId core) {
    TxPorts own(core, driver, ports);
    for (std::size_t id = core - 1; id < kNeighbours * kEach; id += 2) {
      while (turn < id) std::this_thread::yield();
      Packet packet =
          packet_of(with_word(with_word(inbound, 18, id), 32, 256 + id / kEach), kOutside);
      router.send(Batch(std::array{&packet}), own, now);
      ++turn;
    }
  };
  TxPorts third(3, driver, ports);
  {
    const std::jthread one(run_core, 1);
    const std::jthread two(run_core, 2);
    for (std::size_t host = 0; host < kNeighbours; ++host) {
      while (turn < host * kEach + kEach / 2) std::this_thread::yield();
      Packet answer =
          packet_of(who_has("10.0.0.1", station(7), "10.0.1." + std::to_string(host)), kInside);
      router.admit({&answer, 1}, third, now);
    }
  }
  for (std::size_t i = 0; i < kNeighbours; ++i) router.admit({}, third, now);

  std::vector<std::size_t> next(kNeighbours);
  for (const Bytes& frame : inside.take_sent()) {
    if (frame[13] != 0) continue;  // ARP.
    const std::size_t id = frame[18] << 8U | frame[19];
    ASSERT_EQ(id % kEach, next[id / kEach]++);
  }
  EXPECT_THAT(next, testing::Each(kEach));
}

TEST(Routes, AgreeWithASearchForTheLongestPrefix) {
  std::mt19937 random(1);
  const auto draw = [&] {
    return static_cast<std::uint32_t>(random() & 0xe0c0810fU) * (random() % 2 == 0 ? 1U : ~0U);
  };
  std::vector<RouteTable::Entry> routes;
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen;
  for (std::uint32_t via = 0; via < 200; ++via) {
    const std::uint32_t mask = ~0U << random() % 30;
    const Prefix4 to{Be32{draw() & mask}, Be32{mask}};
    if (seen.emplace(to.network.value(), mask).second)
      routes.push_back({.to = to, .via = Be32{via}});
  }
  const RouteTable table(routes);
  for (int i = 0; i < 20'000; ++i) {
    const Be32 address{i % 2 == 0 ? draw() : static_cast<std::uint32_t>(random())};
    const RouteTable::Entry* best = nullptr;
    for (const auto& route : routes) {
      if (route.to.contains(address) && (!best || route.to.size() <= best->to.size()))
        best = &route;
    }
    const auto found = table.next_hop(address);
    ASSERT_EQ(found.has_value(), best != nullptr);
    ASSERT_TRUE(!found || found->address == best->via);
  }
}

TEST(Wires, APacketLeavesByItsChainsPairOrTurnsBack) {
  std::deque<MemoryPort> ports;
  std::vector<Port*> pointers;
  for (std::uint8_t n = 0; n < 3; ++n) pointers.push_back(&ports.emplace_back(PortConfig{}, n));
  HeapDriver driver;
  TxPorts tx_ports(0, driver, pointers);
  const std::vector<ChainConfig> chains{{.ports = {0, 1}}, {.ports = {2, 0}}, {}};
  PortMap port_map(ports.size(), chains);

  struct Case {
    ChainId chain;
    PortId in;
    PortId out;
    bool turns_back = false;
  };
  constexpr ChainId kNoChain = 3;
  const Bytes frame = addressed(Datagram{}.frame(), station(1), station(2));
  for (const auto [chain, in, out, turns_back] :
       {Case{0, 0, 1}, Case{0, 1, 0}, Case{1, 0, 2}, Case{1, 2, 0}, Case{2, 0, 1},
        Case{kNoChain, 2, 0}, Case{0, 1, 1, true}}) {
    Packet packet = packet_of(frame, in);
    packet.chain = chain;
    packet.turns_back = turns_back;
    port_map.send(Batch(std::array{&packet}), tx_ports, 0);
    EXPECT_THAT(ports[out].take_sent(),
                ElementsAre(turns_back ? addressed(frame, station(2), station(1)) : frame));
  }
}

TEST(Wires, APortThatIsFullCostsTheOthersNothing) {
  MemoryPort open({}, 0);
  MemoryPort full({}, 1);
  full.is_full = true;
  HeapDriver driver;
  const std::array<Port*, 2> ports{&open, &full};
  TxPorts tx_ports(0, driver, ports);
  const Bytes frame = Datagram{}.frame();
  std::array packets{packet_of(frame, 0), packet_of(frame, 1)};
  EXPECT_EQ(PortMap(2, {}).send(Batch(std::array{&packets.front(), &packets.back()}), tx_ports, 0),
            2);
  EXPECT_THAT(open.take_sent(), ElementsAre(frame));
  EXPECT_EQ(tx_ports.packets_out(), 1);
  EXPECT_EQ(tx_ports.dropped(Drop::kTransmitFull), 1);
}

}  // namespace
}  // namespace flowshift::test::forwarding
