// What `ids` shows its rules of HTTP, TLS, DNS and tunnels, and what that may cost.
#include <zlib.h>

#include "modules/ids/session.h"
#include "tests/functions/ids_rig.h"

namespace flowshift::test::intrusion {
namespace {

const std::string kGet = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

std::string rule_with(const std::string& options, const std::string& action = "alert") {
  return action + " ip any any -> any any (" + options + " sid:1;)";
}

// Behind its length, in that many bytes.
std::string sized(std::size_t bytes, const std::string& text) {
  std::string length;
  while (bytes-- != 0) length += static_cast<char>(text.size() >> (8 * bytes));
  return length + text;
}

std::string response(const std::string& headers, const std::string& body) {
  return fmt::format("HTTP/1.1 200 OK\r\n{}Content-Length: {}\r\n\r\n{}", headers, body.size(),
                     body);
}

std::string gzipped(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, 9, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string record(char type, const std::string& body) { return type + "\3\3"s + sized(2, body); }
std::string handshake(char type, const std::string& body) {
  return record(22, type + sized(3, body));
}
std::string client_hello(const std::string& name) {
  const std::string extensions = "\0\0"s + sized(2, sized(2, "\0"s + sized(2, name))) + "\0\x10"s +
                                 sized(2, sized(2, sized(1, "h2")));
  return handshake(1, "\3\3" + std::string(33, '\0') + sized(2, "\x0a\x0a\x13\x01") + "\1\0"s +
                          sized(2, extensions));
}
const std::string kServerHello = handshake(2, "\3\3" + std::string(33, '\0') + "\x13\x01\0"s);

std::string certificates(const std::string& issuer, const std::string& subject) {
  const auto der = [](char tag, const std::string& body) { return tag + "\x82"s + sized(2, body); };
  const auto name = [&](const std::string& common) {
    return der(0x30, der(0x31, der(0x30, der(6, "\x55\4\3") + der(12, common))));
  };
  const std::string body = der(2, "\x1a\x2b") + der(0x30, "") + name(issuer) + der(0x30, "") +
                           name(subject) + der(0x30, "");
  return handshake(11, sized(3, sized(3, der(0x30, der(0x30, body)))));
}

std::string dns_query(const std::string& label) {
  return "\0\1\1\0\0\1\0\0\0\0\0\0"s + sized(1, label) + "\3org\0\0\1\0\1"s;
}

TEST_F(IdsTest, ARequestsBuffersAreNormalisedHoweverItIsCut) {
  const std::string request =
      "POST /x/../%65vil//a?b=%41 HTTP/1.1\r\nHost: WWW.Example.org:8080\r\nUser-Agent:  one\r\n"
      "Cookie: id=7\r\nuser-agent: two\r\nTransfer-Encoding: chunked\r\n\r\n"
      "3\r\npas\r\n4;x\r\ns=42\r\n0\r\n\r\n";
  const std::pair<std::string, int> cases[] = {
      {R"(http.uri; content:"/evil/a?b=A"; startswith; endswith;)", 1},
      {R"(uricontent:"/evil"; urilen:11;)", 1},
      {R"(content:"/%65vil"; http_raw_uri;)", 1},
      {R"(content:"%65"; http_uri;)", 0},
      {R"(pcre:"/^\/evil/U"; content:"POST"; http_method;)", 1},
      {R"(http.host; content:"www.example.org"; bsize:15;)", 1},
      {R"(http.host; dotprefix; content:".www";)", 1},
      {R"(http.user_agent; content:"one, two"; startswith;)", 1},
      {R"(content:"id=7"; http_cookie;)", 1},
      {R"(content:"id=7"; http_header;)", 0},
      {R"(content:"id=7"; http_raw_header;)", 1},
      {R"(http.header_names; content:"|0d 0a|Host|0d 0a|User-Agent|0d 0a|";)", 1},
      {R"(http.header; content:!"Referer";)", 1},
      {R"(http.header; content:!"Host";)", 0},
      {R"(http.uri; content:"evil"; http.request_body; content:"pass=42"; endswith;)", 1},
      {R"(content:"Host"; http_client_body;)", 0},
  };
  for (const auto& [options, alerts] : cases) {
    start(rule_with(options));
    for (const std::size_t segment : {1400, 7, 1}) {
      const std::uint64_t before = count("alerts");
      talk(4444).ask(request + request, segment);
      EXPECT_EQ(count("alerts") - before, 2 * alerts) << options << " in segments of " << segment;
    }
  }
}

TEST_F(IdsTest, FileDataIsTheBodyAsABrowserSeesIt) {
  start(rule_with(R"(content:"200"; http_stat_code; file_data; content:"<evil>"; startswith;)"));
  const std::string gzip = "Content-Encoding: gzip\r\n";
  const std::string zipped = gzipped("<evil> and more");
  const std::string responses[] = {
      response("", "<evil>"),
      response(gzip, zipped),
      response(gzip, "<evil> is not compressed"),
      response("Content-Encoding: deflate\r\n", zipped.substr(10, zipped.size() - 18)),
      "HTTP/1.1 100 Continue\r\n\r\n" + response("", "<evil>"),
      fmt::format("HTTP/1.1 200 OK\r\n{}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n",
                  gzip, zipped.size(), zipped),
  };
  for (const std::size_t segment : {1400, 1}) {
    Talk web = talk();
    for (const std::string& each : responses) {
      const std::uint64_t before = count("alerts");
      web.ask(kGet + "HEAD / HTTP/1.1\r\n\r\n");
      web.answer(each + "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", segment);
      EXPECT_EQ(count("alerts") - before, 1) << &each - responses << " in segments of " << segment;
    }
  }
  EXPECT_EQ(count("messages_malformed"), 0);
}

TEST_F(IdsTest, ADropRuleStopsTheSegmentThatCompletesItsMatchInABody) {
  start(rule_with(R"(file.data; content:"evil";)", "drop"));
  Talk web = talk();
  EXPECT_TRUE(web.ask(kGet) && web.answer("HTTP/1.1 200 OK\r\n\r\nev"));
  EXPECT_FALSE(web.answer("il"));
  EXPECT_FALSE(web.ask(kGet));
}

TEST_F(IdsTest, AMessageIsFollowedThroughShardMoves) {
  start(rule_with(R"(file.data; content:"evil";)"), "", 3);
  Talk web = talk();
  web.ask(kGet);
  CoreId core = 0;
  for (const char byte : response("Content-Encoding: gzip\r\n", gzipped("an evil page"))) {
    rig_->aim_for({.owner = static_cast<CoreId>(++core % 3)});
    rig_->run();
    web.answer({byte});
  }
  EXPECT_EQ(count("alerts"), 1);
}

TEST_F(IdsTest, MidstreamARequestTellsTheClientWhateverThePorts) {
  start(rule_with(R"(http.method; content:"GET";)"));
  EXPECT_EQ(alerts_on(server_.send(0, kGet)), 1);
}

TEST_F(IdsTest, TlsShowsItsHellosAndCertificateOnAnyPort) {
  const std::pair<std::string, int> cases[] = {
      {R"(tls.sni; content:"evil.org"; endswith;)", 1},
      {R"(tls_sni; content:"good";)", 0},
      {R"(tls.alpn; content:"h2";)", 1},
      {R"(ja3.string; content:"771,4865,0-16,,"; startswith; endswith;)", 1},
      {R"(tls.cert_subject; content:"CN=site"; tls.cert_issuer; content:"CN=root";)", 1},
      {R"(tls.cert_subject; content:"root";)", 0},
      {R"(tls.cert_serial; content:"1A:2B";)", 1},
  };
  for (const auto& [options, alerts] : cases) {
    start(rule_with(options));
    for (const std::size_t segment : {1400, 1}) {
      Talk secure = talk(9999);
      secure.ask(client_hello("www.evil.org"), segment);
      secure.answer(kServerHello + certificates("root", "site"), segment);
    }
    EXPECT_EQ(count("alerts"), 2 * alerts) << options;
  }
}

TEST_F(IdsTest, ASecondHelloIsInspectedButRepeatsNoAlert) {
  start(rule_with(R"(tls.sni; content:"evil";)"));
  Talk secure = talk(443);
  for (const char* name : {"good", "evil", "evil"}) secure.ask(client_hello(name));
  EXPECT_EQ(count("alerts"), 1);
}

TEST_F(IdsTest, AClientAloneCannotClaimEncryption) {
  start(kAlertOnAttack);
  for (const bool is_answered : {true, false}) {
    Talk secure = talk(443);
    secure.ask(client_hello("a"));
    secure.answer(is_answered ? kServerHello : "220 no TLS here\r\n");
    for (const char* text : {"first", "attack"}) secure.ask(record(23, text));
    EXPECT_EQ(count("alerts"), is_answered ? 0 : 1);
  }
  EXPECT_EQ(count("encrypted_bytes"), 5 + 6);
}

TEST_F(IdsTest, DnsQueriesAreFoundOverUdpAndTcpOnAnyPort) {
  start(rule_with(R"(dns.query; content:"evil.org"; nocase; startswith;)"));
  for (const std::uint16_t port : {53, 5300}) {
    const Datagram query{.destination_port = port};
    EXPECT_EQ(alerts_on(udp(dns_query("Evil"), query)), 1);
    EXPECT_EQ(alerts_on(udp(dns_query("good"), query)), 0);
    talk(port).ask(sized(2, dns_query("evil")) + sized(2, dns_query("evil")), 5);
  }
  EXPECT_EQ(count("alerts"), 6);
  pass({udp(dns_query("a").substr(0, 12) + "\xc0\x0c\0\1\0\1"s, {.destination_port = 53})});
  EXPECT_EQ(count("messages_malformed"), 1) << "a name that points to itself";
}

TEST_F(IdsTest, AnAlertCarriesItsTransactionsFields) {
  start(rule_with(R"(file_data; content:"evil";)"), R"(, "log": "eve.json")");
  Talk web = talk();
  web.ask(kGet + "GET /\"\xff HTTP/1.1\r\nHost: b\r\n\r\n");
  web.answer(response("", "good") + response("", "evil"));
  EXPECT_THAT(finished_log(),
              testing::AllOf(HasSubstr(R"("tx_id":1,)"),
                             HasSubstr(R"("app_proto":"http","http":{"http_method":"GET",)"),
                             HasSubstr(R"("url":"/\")"), HasSubstr(R"("status":200)"),
                             HasSubstr(R"("hostname":"b")")));
}

TEST_F(IdsTest, StreamsInTunnelsAreReassembledFromSegmentsAndFragments) {
  const auto ip = [](const Bytes& frame) { return Bytes(frame.begin() + 14, frame.end()); };
  const auto outer = [](std::uint8_t protocol, const Bytes& body) {
    return carrying({.source = "192.0.2.1", .protocol = protocol}, body);
  };
  const auto over_udp = [&](std::uint16_t port, const Bytes& body) {
    return udp({body.begin(), body.end()}, {.source = "192.0.2.1", .destination_port = port});
  };
  const std::function<Bytes(const Bytes&)> tunnels[] = {
      [&](const Bytes& frame) { return outer(4, ip(frame)); },
      [&](const Bytes& frame) { return outer(47, words({0x2000, 0x0800, 0, 7}) + ip(frame)); },
      [&](const Bytes& frame) {
        return outer(47, words({0x1000, 0x88be, 0, 0, 0, 0, 0, 0}) + frame);
      },
      [&](const Bytes& frame) { return over_udp(4789, words({0x0800, 0, 0, 0x100}) + frame); },
      [&](const Bytes& frame) {
        return over_udp(6081, words({0x0100, 0x0800, 0, 0, 0, 0}) + ip(frame));
      },
      [&](const Bytes& frame) { return outer(4, ip(outer(4, ip(frame)))); },
  };
  const auto fragment = [&](std::uint16_t place, const Bytes& body) {
    return carrying({.protocol = kTcp, .fragment = place}, body);
  };
  for (const auto& wrap : tunnels) {
    start(R"(pass ip 192.0.2.1 any -> any any (sid:2;)
             drop tcp 10.0.0.1 any -> any 80 (http.uri; content:"/evil"; sid:1;))");
    pass({wrap(client_.send(0, "GET /%6")),
          wrap(fragment(0x2000, client_.body(7, "5vil", kAck, 0)))});
    EXPECT_TRUE(drops(wrap(fragment(3, bytes_of(" HTTP/1.1\r\n"))))) << &wrap - tunnels;
    pass({wrap(udp("another flow"))});
    rig_->idle_for(3 * kHour);
    EXPECT_EQ(inspection_memory(), 0);
  }
}

TEST_F(IdsTest, InATunnelOneFlowsVerdictSparesAnothersFragments) {
  start(R"(pass udp any any -> any 123 (sid:1;)
           drop udp any any -> any 69 (sid:2;)
           drop udp any any -> any 999 (content:"attack"; sid:3;))");
  const auto arrives = [&](std::uint16_t port, std::uint16_t id) {
    return std::ranges::none_of(
        std::array{udp("...att..", {.destination_port = port, .fragment = 0x2000}),
                   carrying({.fragment = 2}, bytes_of("attack"))},
        [&](const Bytes& frame) {
          const Bytes marked = with_word(frame, 18, id);
          return drops(carrying({.protocol = 4}, Bytes(marked.begin() + 14, marked.end())));
        });
  };
  EXPECT_TRUE(arrives(123, 1));
  EXPECT_FALSE(arrives(999, 2));
  EXPECT_FALSE(arrives(69, 3));
  EXPECT_TRUE(arrives(998, 4));
}

TEST_F(IdsTest, DecompressionCannotUseUpTheRulesTime) {
  start(R"(drop http any any -> any any (http.uri; content:"/evil"; sid:1;)
           alert http any any -> any any (http.request_body; content:"never"; sid:2;))");
  const std::string body = gzipped(std::string(100'000, 'a'));
  std::string requests;
  for (int i = 0; i < 40; ++i) {
    requests +=
        fmt::format("POST / HTTP/1.1\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n{}",
                    body.size(), body);
  }
  EXPECT_FALSE(talk().ask(requests + "GET /evil HTTP/1.1\r\n\r\n", 20'000));
  EXPECT_NE(count("work_limit"), 0);
}

TEST_F(IdsTest, TheLargestSegmentKeepsItsHistory) {
  start(kAlertOnAttack, R"(, "strict": true)");
  Talk other = talk(7);
  EXPECT_TRUE(other.ask(std::string(5000, '.') + "att"));
  EXPECT_TRUE(other.ask("ack" + std::string(65'480, '.'), 65'483));
  EXPECT_EQ(count("alerts"), 1);
}

TEST_F(IdsTest, AnUnfinishedBodyAlertsOnceItIsIdleOrTheRunEnds) {
  start(rule_with(R"(file_data; content:"evil";)"), R"(, "log": "eve.json")");
  for (int alerts = 0; alerts < 2; ++alerts) {
    rig_->idle_for(alerts * kMinute);
    Talk web = talk();
    web.ask(kGet);
    web.answer("HTTP/1.1 200 OK\r\n\r\nevil");
    EXPECT_EQ(count("alerts"), alerts);
  }
  EXPECT_THAT(finished_log(), HasSubstr("T00:00:00.000000"));
  EXPECT_EQ(count("alerts"), 2);
}

TEST_F(IdsTest, ABodyThatAChangeCutsShortDoesNotHideTheNextRequest) {
  const std::string rules = R"(alert http any any -> any any (http.uri; content:"/evil"; sid:1;)
      alert http any any -> any any (http.request_body; content:"never"; sid:2;)
      alert http any any -> any any (http.header_names; content:!"Host"; sid:3;))";
  start(rules);
  Talk web = talk();
  web.ask("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nab");
  change_to(rules + "\n" +
            R"(drop http any any -> any any (http.request_body; content:"x"; sid:4;))");
  web.rig = rig_.get();
  web.ask("c");
  web.ask("dGET /evil HTTP/1.1\r\nHost: a\r\n\r\n");
  EXPECT_EQ(count("rule_1:1"), 1);
  EXPECT_EQ(count("alerts"), 1);
}

TEST_F(IdsTest, WhatIsNotInspectedIsCounted) {
  start(rule_with(R"(file_data; content:"evil";)"), R"(, "body_limit": "4KiB")");
  const auto serve = [&](const std::string& answer) {
    Talk web = talk();
    EXPECT_TRUE(web.ask(kGet) && web.answer(answer));
  };
  serve(response("", std::string(4096, '.') + "evil"));
  EXPECT_EQ(count("body_bytes_skipped"), 4);
  serve(response("Content-Encoding: br\r\n", "..."));
  EXPECT_EQ(count("bodies_not_decoded"), 1);
  serve("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnonsense");
  EXPECT_EQ(count("messages_malformed"), 1);
  serve(response("X: " + std::string(40'000, '.') + "\r\n", ""));
  EXPECT_EQ(count("messages_oversized"), 1);
  pass({carrying({.protocol = 47}, words({0, 0x1234}))});
  EXPECT_EQ(count("tunnel_packets_not_opened"), 1);

  const std::string bomb = gzipped(std::string(1'000'000, '.'));
  serve(response("Content-Encoding: gzip\r\n", bomb));
  EXPECT_THAT(count("body_bytes_skipped"), testing::AllOf(testing::Gt(4), testing::Lt(20'000)))
      << "inflating stops at the limit";
  EXPECT_EQ(count("alerts"), 0);
}

TEST_F(IdsTest, AFullPoolIsCountedAndStrictThenBlocks) {
  for (const bool is_strict : {false, true}) {
    start(rule_with(R"(http.uri; content:"evil";)"),
          fmt::format(R"(, "inspection_memory": "16KiB", "strict": {})", is_strict));
    bool have_all_passed = true;
    for (int i = 0; i < 100; ++i) have_all_passed &= talk().ask("GET /" + std::string(1000, 'a'));
    EXPECT_NE(count("inspection_no_memory"), 0);
    EXPECT_EQ(have_all_passed, !is_strict);
    EXPECT_EQ(rig_->drops().contains("ids_uninspected"), is_strict);
  }
}

TEST_F(IdsTest, AnIdleFlowTakesUnderAKilobyteAndStillJoinsAPattern) {
  start(kAlertOnAttack);
  Talk other = talk(7);
  other.ask(std::string(9000, '.') + "att");
  other.answer(std::string(9000, '.'));
  EXPECT_GT(inspection_memory(), 8000);
  rig_->idle_for(10 * kMinute);
  EXPECT_LE(sizeof(ids::Session) + inspection_memory(), 768);
  other.ask("ack");
  EXPECT_EQ(count("alerts"), 1);
  rig_->idle_for(3 * kHour);
  EXPECT_EQ(inspection_memory(), 0);
}

TEST_F(IdsTest, FlowbitsAndThePlaceInAConnectionOutlastAChange) {
  const std::string rules =
      R"(alert http any any -> any any (http.uri; content:"/a"; flowbits:set,x; noalert; sid:1;)
                               alert http any any -> any any (http.uri; content:"/b"; flowbits:isset,x; sid:2;))";
  start(rules);
  Talk web = talk();
  web.ask("POST /a HTTP/1.1\r\nContent-Length: 4\r\n\r\nab");
  change_to(kAlertOnAttack.substr(0, kAlertOnAttack.size() - 3) + "9;)\n" + rules);
  web.rig = rig_.get();
  web.ask("cdGET /b HTTP/1.1\r\n\r\n");
  EXPECT_EQ(count("rule_1:2"), 1);
}

}  // namespace
}  // namespace flowshift::test::intrusion
