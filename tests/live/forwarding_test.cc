// The routed hop and the bump in the wire, on ports that are only memory.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>
#include <thread>

#include "tests/engine/support/frames.h"
#include "tests/live/memory_hop.h"
#include "workers/live/input_queue.h"
#include "workers/live/port_map.h"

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

MacAddress station_mac(std::uint8_t number) { return {2, 0, 0, 0, 1, number}; }

Bytes tagged(const Bytes& frame, std::size_t tag) {
  return first(frame, 12) + words({0x8100, tag}) + from(frame, 12);
}

std::size_t word_at(const Bytes& frame, std::size_t offset) {
  return std::size_t{frame[offset]} << 8U | frame[offset + 1];
}

// Of the transport header and all that follows it, in an untagged frame without IP options.
bool has_right_checksum(const Bytes& frame) {
  const bool is_ipv6 = word_at(frame, 12) == 0x86dd;
  const std::size_t end = is_ipv6 ? 54 : 34;
  const Bytes addresses = from(first(frame, end), is_ipv6 ? 22 : 26);
  const Bytes pseudo_header = addresses + words({frame[is_ipv6 ? 20 : 23], frame.size() - end});
  return internet_checksum(pseudo_header + from(frame, end)) == 0;
}

class Hop : public testing::Test, public MemoryHop {
 protected:
  explicit Hop(std::vector<FunctionConfig> functions = {}) : MemoryHop(std::move(functions)) {
    for (int i = 0; i < 20; ++i) wait(kMillisecond);
    announcements = outside.take_sent();
    inside.take_sent();
  }
  ~Hop() override {
    router.abandon(tx_ports);
    std::uint64_t accounted = tx_ports.packets_out();
    for (const auto& [reason, count] : drops()) accounted += count;
    EXPECT_EQ(accounted, received);
  }

  // `chain` stands for the network functions.
  void receive(PortId port, const Bytes& frame, void (*chain)(Packet&) = [](Packet&) {}) {
    ++received;
    Packet packet = packet_of(frame, port);
    if (router.admit({&packet, 1}, tx_ports, now) == 0) return;
    chain(packet);
    EXPECT_EQ(router.send(Batch(std::array{&packet}), tx_ports, now), 1);
  }

  void wait(Nanos duration) { router.admit({}, tx_ports, now += duration); }

  void answers(PortVlan link, const std::string& neighbour, std::uint8_t mac) {
    kernel->tell(link, neighbour, station_mac(mac));
    wait(0);
  }
  void gateway_answers(std::uint8_t mac = 254) {
    answers(PortVlan(kOutside), "203.0.113.254", mac);
  }
  std::vector<std::string> take_questions() { return std::exchange(kernel->asked, {}); }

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

  std::vector<Bytes> announcements;
  std::uint64_t received = 0;
};

TEST_F(Hop, AnswersArpForItsProxiedPrefixesOnTheirPortOnlyAndTheHostSeesAll) {
  receive(kOutside, who_has("203.0.113.20", station(9), "203.0.113.9"));
  EXPECT_THAT(outside.take_sent(), ElementsAre(arp(station(9), 2, own_mac(kOutside), "203.0.113.20",
                                                   station(9), "203.0.113.9")));
  receive(kInside, who_has("203.0.113.20", station(9), "10.0.0.9"));
  for (const char* target : {"203.0.113.1", "203.0.113.32"})
    receive(kOutside, who_has(target, station(9), "203.0.113.9"));
  receive(kOutside, who_has("203.0.113.20", station(9), "203.0.113.20"));
  EXPECT_THAT(outside.take_sent(), IsEmpty());
  EXPECT_THAT(inside.take_sent(), IsEmpty());
  EXPECT_EQ(kernel->delivered.size(), 5);
  EXPECT_EQ(drops(), (Counts{{"arp", 5}}));
}

TEST_F(Hop, TheHostGetsNoPacketThatAFurtherTagHides) {
  const Bytes plain =
      addressed(Datagram{.destination = "10.0.0.1"}.frame(), everyone(), station(9));
  receive(kOutside, tagged(tagged(plain, 0), 0));
  receive(kOutside, with_word(tagged(plain, 0), 12, 0x88a8));
  EXPECT_THAT(kernel->delivered, IsEmpty());
}

TEST_F(Hop, OneStationsArpFloodStarvesNoOther) {
  for (int i = 0; i < 5000; ++i) receive(kInside, who_has("10.0.0.1", station(9), "10.0.0.9"));
  kernel->delivered.clear();
  receive(kInside, who_has("10.0.0.1", station(8), "10.0.0.8"));
  EXPECT_EQ(kernel->delivered.size(), 1);
}

TEST_F(Hop, AnnouncesItsAddressesAtTheStartAndWhenALinkComesBack) {
  ASSERT_EQ(announcements.size(), 1 + 16);
  EXPECT_EQ(announcements.back(), who_has("203.0.113.31", own_mac(kOutside), "203.0.113.31"));
  router.on_link_change(kOutside, true);
  for (int i = 0; i < 20; ++i) wait(kMillisecond);
  EXPECT_EQ(outside.take_sent(), announcements);
  EXPECT_THAT(inside.take_sent(), IsEmpty());
}

TEST_F(Hop, HoldsPacketsInOrderWhileItAsksOnce) {
  std::vector<Bytes> expected;
  for (std::size_t id = 0; id < Resolver::kHeldForEach + 2; ++id) receive(kInside, outbound(id));
  for (std::size_t id = 0; id < Resolver::kHeldForEach; ++id) expected.push_back(forwarded(id));
  EXPECT_THAT(take_questions(), ElementsAre("203.0.113.254"));
  gateway_answers();
  receive(kInside, outbound(999));
  expected.push_back(forwarded(999));
  EXPECT_EQ(outside.take_sent(), expected);
  EXPECT_EQ(drops(), (Counts{{"neighbour_hold_full", 2}}));
}

TEST_F(Hop, GivesUpOnASilentNeighbourAfterThreeRequests) {
  receive(kOutside, arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.0.0.9"}));
  for (int second = 0; second < 5; ++second) wait(kSecond);
  EXPECT_EQ(take_questions().size(), 3);
  EXPECT_EQ(drops(), (Counts{{"no_neighbour", 1}}));
}

TEST_F(Hop, RefreshesANeighbourInUseWithoutAPauseAndForgetsAnIdleOne) {
  gateway_answers();
  receive(kInside, outbound(1));
  wait(Resolver::kFreshFor);
  EXPECT_THAT(take_questions(), ElementsAre("203.0.113.254"));
  gateway_answers(99);
  EXPECT_THAT(outside.take_sent(), ElementsAre(forwarded(1)));
  receive(kInside, outbound(2));
  wait(Resolver::kFreshFor);
  receive(kInside, outbound(3));
  EXPECT_THAT(outside.take_sent(), ElementsAre(forwarded(2, 99), forwarded(3, 99)));

  for (int i = 0; i < 2; ++i) {
    gateway_answers();
    take_questions();
    wait(Resolver::kFreshFor);
  }
  EXPECT_THAT(take_questions(), IsEmpty());
  receive(kInside, outbound());
  EXPECT_THAT(outside.take_sent(), IsEmpty());
  EXPECT_THAT(take_questions(), ElementsAre("203.0.113.254"));
}

TEST_F(Hop, FollowsNewsOfANeighbourButNotOfItsNamesakeOnAnotherLink) {
  gateway_answers();
  gateway_answers(99);
  answers(PortVlan(kInside), "203.0.113.254", 66);
  receive(kInside, outbound());
  EXPECT_THAT(outside.take_sent(), ElementsAre(forwarded(7, 99)));
}

TEST_F(Hop, AScanIsBoundedAndDisplacesNoLiveNeighbour) {
  answers(PortVlan(kInside), "10.0.0.7", 7);
  Bytes inbound = arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.0.0.7"});
  for (std::size_t host = 256; host < 40'000; ++host)
    receive(kOutside, with_word(inbound, 32, host));
  EXPECT_EQ(take_questions().size(), 256);
  receive(kOutside, inbound);
  EXPECT_THAT(inside.take_sent(),
              ElementsAre(with_ttl(addressed(inbound, station(7), own_mac(kInside)), 63)));
}

TEST_F(Hop, GivesTheHostItsOwnPacketsAndSendsWhatTheHostSends) {
  const auto to = [](const char* address, std::uint8_t protocol = kUdp) {
    return arriving_on(kInside,
                       {.source = "10.0.0.7", .destination = address, .protocol = protocol});
  };
  const std::vector frames{
      to("203.0.113.1", kIcmp),
      to("10.0.0.1", kTcp),
      addressed(to("224.0.0.18"), everyone(), station(7)),
      addressed(to("10.0.255.255"), everyone(), station(7)),
      addressed(arriving_on(kInside, {.source = "0.0.0.0", .destination = "255.255.255.255"}),
                everyone(), station(7)),
      arriving_on(kInside, {.source = "fe80::7", .destination = "2001:db8:1::1"})};
  for (const Bytes& frame : frames) receive(kInside, frame);
  EXPECT_EQ(kernel->delivered, frames);
  EXPECT_EQ(drops(), (Counts{{"ping", 1}, {"host", 5}}));

  kernel->to_send.emplace_back(kOutside, forwarded());
  wait(kMillisecond);
  EXPECT_THAT(outside.take_sent(), ElementsAre(forwarded()));
}

TEST_F(Hop, AFloodFromAfarLeavesTheHostItsNeighboursPackets) {
  for (int i = 0; i < 1500; ++i)
    receive(kOutside,
            arriving_on(kOutside, {.source = "198.51.100.1", .destination = "203.0.113.1"}));
  receive(kOutside, arriving_on(kOutside, {.source = "203.0.113.9", .destination = "203.0.113.1"}));
  EXPECT_EQ(drops(), (Counts{{"host", 1001}, {"host_rate_limit", 500}}));
}

TEST_F(Hop, RoutesIpv6AndSpeaksItsIcmp) {
  answers(PortVlan(kOutside), "fe80::254", 254);
  const Bytes sent =
      arriving_on(kInside, {.source = "2001:db8:1::7", .destination = "2001:db8:9::1"});
  const auto with_hops = [](const Bytes& frame, std::size_t hops) {
    return with_word(frame, 20, std::size_t{frame[20]} << 8U | hops);
  };
  receive(kInside, with_hops(sent, 9));
  EXPECT_THAT(outside.take_sent(),
              ElementsAre(addressed(with_hops(sent, 8), station(254), own_mac(kOutside))));

  receive(kInside, with_hops(sent, 1));
  receive(kInside, with_word(sent + Bytes(1500), 18, 1361));
  const std::vector errors = inside.take_sent();
  ASSERT_EQ(errors.size(), 2);
  EXPECT_EQ(word_at(errors[0], 54), 0x0300);
  EXPECT_EQ(word_at(errors[1], 54), 0x0200);
  EXPECT_EQ(word_at(errors[1], 60), 1400);
  EXPECT_EQ(errors[1].size(), 14 + 1280);
  EXPECT_THAT(errors, testing::Each(testing::Truly(has_right_checksum)));
  EXPECT_EQ(drops(), (Counts{{"ttl_exceeded", 1}, {"too_long", 1}}));
}

TEST_F(Hop, TakesAVlansTagOffAndPutsItOn) {
  gateway_answers();
  answers(PortVlan(kInside, 100), "10.100.0.7", 7);
  const Bytes up = arriving_on(kInside, {.source = "10.100.0.7"});
  const Bytes down = arriving_on(kOutside, {.source = "198.51.100.1", .destination = "10.100.0.7"});
  receive(kInside, tagged(up, 100));
  receive(kOutside, down);
  EXPECT_THAT(outside.take_sent(),
              ElementsAre(with_ttl(addressed(up, station(254), own_mac(kOutside)), 63)));
  EXPECT_THAT(
      inside.take_sent(),
      ElementsAre(tagged(with_ttl(addressed(down, station(7), own_mac(kInside)), 63), 100)));
  receive(kInside, up);
  receive(kInside, tagged(outbound(), 100));
  EXPECT_EQ(drops(), (Counts{{"reverse_path", 2}}));
}

TEST_F(Hop, SpreadsFlowsOverNextHopsAndMovesOnlyThoseOfADeadOne) {
  KernelRoute route{.prefix = prefix_named("0.0.0.0/0")};
  for (const std::uint8_t host : {101, 102, 103}) {
    const std::string gateway = "203.0.113." + std::to_string(host);
    route.target.hops.push_back(hop_via(PortVlan(kOutside), gateway));
    answers(PortVlan(kOutside), gateway, host);
  }
  kernel->rib.add(route, Rib::Place::kInsteadOfFirst);
  const auto hops = [&] {
    std::vector<int> by_flow;
    for (std::uint16_t port = 1; port <= 900; ++port) {
      receive(kInside, arriving_on(kInside, {.source = "10.0.0.7", .source_port = port}));
      by_flow.push_back(outside.take_sent().at(0)[5]);
    }
    return by_flow;
  };
  const std::vector before = hops();
  for (const int host : {101, 102, 103}) EXPECT_NEAR(std::ranges::count(before, host), 300, 80);
  EXPECT_EQ(hops(), before);
  kernel->rib.set_dead({address_named("203.0.113.102"), PortVlan(kOutside)}, true);
  kernel->rib.publish();
  const std::vector after = hops();
  for (std::size_t i = 0; i < after.size(); ++i) EXPECT_EQ(after[i] == before[i], before[i] != 102);
}

TEST_F(Hop, ClampsTheMssOfASynAtAnyOffset) {
  gateway_answers();
  for (const Bytes& options :
       {words({0x0204, 1460, 0x0101, 0x0101}), words({0x0102, 0x0405, 0xb401, 0x0101})}) {
    Bytes syn = first(arriving_on(kInside, {.source = "10.0.0.7", .protocol = kTcp}), 54) + options;
    syn = with_word(with_word(with_ip_word(syn, 2, 48), 46, 0x7002), 50, 0);
    syn = with_word(syn, 50,
                    internet_checksum(from(first(syn, 34), 26) + words({6, 28}) + from(syn, 34)));
    receive(kInside, syn);
    const Bytes sent = outside.take_sent().at(0);
    EXPECT_EQ(word_at(sent, options[0] == 1 ? 57 : 56), 1360);
    EXPECT_TRUE(has_right_checksum(sent));
  }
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

TEST_F(Hop, FragmentsToTheMtuOfTheExitOrNamesIt) {
  Bytes big = first(outbound(), 42);
  while (big.size() < 14 + 3000) big.push_back(big.size());
  big = with_ip_word(big, 2, 3000);
  receive(kInside, big);
  gateway_answers();
  Bytes payload;
  for (const Bytes& fragment : outside.take_sent()) {
    const bool is_last = payload.size() + fragment.size() == big.size();
    EXPECT_LE(fragment.size(), 14 + 1400);
    EXPECT_EQ(word_at(fragment, 16), fragment.size() - 14);
    EXPECT_EQ(word_at(fragment, 20), payload.size() / 8 + (is_last ? 0 : 0x2000));
    EXPECT_EQ(internet_checksum(from(first(fragment, 34), 14)), 0);
    payload = payload + from(fragment, 34);
  }
  EXPECT_EQ(payload, from(big, 34));

  const Bytes whole = with_ip_word(with_ip_word(big, 2, 1401), 6, 0x4000);
  receive(kInside, whole);
  EXPECT_THAT(inside.take_sent(),
              ElementsAre(icmp_from("10.0.0.1",
                                    words({0x0304, 0, 0, 1400}) + first(from(whole, 14), 548))));
  receive(kInside, with_word(with_word(whole, 30, 0x0a00), 32, 9));
  EXPECT_THAT(take_questions(), testing::Contains("10.0.0.9"));
  EXPECT_EQ(drops(), (Counts{{"too_long", 1}}));
}

class Masquerade : public Hop {
 protected:
  Masquerade() : Hop({{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"}}) {}

  static Bytes to_port(std::uint16_t port) {
    return arriving_on(kOutside, {.source = "198.51.100.1",
                                  .destination = "203.0.113.1",
                                  .source_port = 53,
                                  .destination_port = port});
  }
};

TEST_F(Masquerade, APacketToTheHopsOwnAddressReachesTheChainAndIsRoutedAsRewritten) {
  receive(kOutside, to_port(40'000),
          [](Packet& packet) { std::ranges::copy(ip("10.8.0.5"), packet.data + 30); });
  EXPECT_THAT(take_questions(), ElementsAre("10.0.0.254"));
  EXPECT_THAT(drops(), IsEmpty());
  receive(kOutside, to_port(40'000));
  EXPECT_EQ(drops(), (Counts{{"for_router", 1}}));
}

TEST_F(Masquerade, TheHostGetsLowPortsAndTheAnswersToItsOwnPackets) {
  kernel->to_send.emplace_back(kOutside, Datagram{.source = "203.0.113.1",
                                                  .destination = "198.51.100.1",
                                                  .source_port = 40'000,
                                                  .destination_port = 53}
                                             .frame());
  wait(kMillisecond);
  for (const std::uint16_t port : {179, 40'000, 40'001}) receive(kOutside, to_port(port));
  wait(10 * kMinute);
  receive(kOutside, to_port(40'000));
  EXPECT_THAT(kernel->delivered, ElementsAre(to_port(179), to_port(40'000)));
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
           {from_outside("198.51.100.1", "239.0.0.5"), "not_routable"},
           {from_outside("198.51.100.1", "10.0.0.1"), "for_router"},
           {from_outside("2001:db8:1::7", "2001:db8:1::2"), "reverse_path"},
           {from_outside("fe80::7", "2001:db8:1::2"), "not_routable"},
           {from_outside("198.51.100.1", "10.0.255.255"), "not_routable"},
           {addressed(plain, everyone(), station(7)), "not_routable"},
           {addressed(plain, station(8), station(7)), "other_host"},
           {with_word(plain, 12, 0x8847), "not_ipv4"},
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
  const Neighbour neighbour{.address = address_named("10.0.0.7"), .link = PortVlan(kInside)};
  Resolver resolver(*kernel);
  MacAddress mac;
  kernel->tell(neighbour.link, "10.0.0.7", station_mac(7));
  resolver.serve(tx_ports, now);
  ASSERT_TRUE(resolver.find(neighbour, mac));
  ++received;
  resolver.deliver(packet_of(outbound(), kInside), neighbour, 1500, tx_ports);
  EXPECT_FALSE(resolver.find(neighbour, mac));
  resolver.serve(tx_ports, now);
  EXPECT_EQ(inside.take_sent().size(), 1);
  EXPECT_TRUE(resolver.find(neighbour, mac));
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
      kernel->tell(PortVlan(kInside), "10.0.1." + std::to_string(host), station_mac(7));
      router.admit({}, third, now);
    }
  }
  for (std::size_t i = 0; i < kNeighbours; ++i) router.admit({}, third, now);

  std::vector<std::size_t> next(kNeighbours);
  for (const Bytes& frame : inside.take_sent()) {
    const std::size_t id = frame[18] << 8U | frame[19];
    ASSERT_EQ(id % kEach, next[id / kEach]++);
  }
  EXPECT_THAT(next, testing::Each(kEach));
}

// Routes come and go at random, while another thread reads.
void compare_with_a_search(bool is_ipv6) {
  std::mt19937 random(1);
  const std::size_t bits = is_ipv6 ? 128 : 32;
  const auto draw = [&](std::size_t length) {
    RoutePrefix prefix{.length = static_cast<std::uint8_t>(length), .is_ipv6 = is_ipv6};
    for (std::size_t bit = 0; bit < length; ++bit) {
      if (random() % 20 == 0) prefix.bytes[bit / 8] |= 0x80U >> bit % 8;
    }
    return prefix;
  };
  const auto covers = [](const RoutePrefix& prefix, const RoutePrefix& address) {
    return std::ranges::all_of(std::views::iota(0U, unsigned{prefix.length}), [&](unsigned bit) {
      return ((prefix.bytes[bit / 8] ^ address.bytes[bit / 8]) & 0x80U >> bit % 8) == 0;
    });
  };
  ForwardingTable table;
  Rib rib(table, {device_for(PortVlan(0))});
  rib.change_links().set({.index = device_for(PortVlan(0)), .mtu = UINT16_MAX, .is_up = true});
  rib.publish();
  // Each route is known by its MTU.
  const auto find = [&](std::size_t reader, const RoutePrefix& address) {
    const ForwardingTable::Reader view(table, reader);
    return is_ipv6 ? view.path_to(std::bit_cast<Ipv6Address>(address.bytes)).mtu
                   : view.path_to(header_at<Be32>(address.bytes.data())).mtu;
  };
  const std::jthread other([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) ASSERT_NE(find(1, {}), 0);
  });

  std::vector<KernelRoute> routes;
  for (std::uint16_t step = 1; step < 600; ++step) {
    if (step % 3 == 0) {
      const auto gone = routes.begin() + static_cast<std::ptrdiff_t>(random() % routes.size());
      rib.remove(*gone);
      routes.erase(gone);
    } else {
      routes.push_back({.prefix = draw(step % 50 == 1 ? 0 : 10 + random() % (bits - 9)),
                        .metric = static_cast<std::uint32_t>(random() % 2),
                        .target = {.mtu = step, .hops = {hop_via(PortVlan(0))}}});
      rib.add(routes.back(), Rib::Place::kLast);
    }
    rib.publish();
    for (int i = 0; i < 10; ++i) {
      const RoutePrefix address = i % 2 == 0 ? draw(bits) : routes[random() % routes.size()].prefix;
      const KernelRoute* best = nullptr;
      for (const KernelRoute& route : routes) {
        const auto rank = [](const KernelRoute& each) {
          return std::pair(-each.prefix.length, each.metric);
        };
        if (covers(route.prefix, address) && (!best || rank(route) < rank(*best))) best = &route;
      }
      ASSERT_EQ(find(0, address), best ? best->target.mtu : UINT16_MAX) << step;
    }
  }
  rib.begin_listing();
  rib.add(routes.back(), Rib::Place::kLast);
  rib.end_listing();
  EXPECT_EQ(rib.route_count(is_ipv6), 1);
}

TEST(Routes, AgreeWithASearchForTheLongestPrefix) {
  compare_with_a_search(false);
  compare_with_a_search(true);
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
