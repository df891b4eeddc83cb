// What the rule language of `ids` means.
#include <zlib.h>

#include "modules/ids/rules/rule_parser.h"
#include "tests/functions/ids_rig.h"

namespace flowshift::test::intrusion {
namespace {

ids::ParsedRules parsed_from(const std::string& text, const ids::Variables& variables = {}) {
  ids::SharedNames shared;
  return ids::parse_rules(text, variables, shared);
}

TEST(IdsParser, GivesTheCauseForEachRuleThatItCannotHonour) {
  const auto with = [](const std::string& options) {
    return "alert tcp any any -> any any (" + options + " sid:1;)";
  };
  const std::pair<std::string, std::string> cases[] = {
      {"log tcp any any -> any any (sid:1;)", "the action 'log' is not supported"},
      {"alert smb any any -> any any (sid:1;)", "the protocol 'smb' is not supported"},
      {"alert tcp any any <- any any (sid:1;)", "must be -> or <>"},
      {"alert tcp any -> any any (sid:1;)", "the header must be"},
      {"alert tcp any any -> any any (sid:1;", "options in parentheses"},
      {"alert tcp any any -> any any (rev:1;)", "no sid"},
      {"alert tcp 10.0.0 any -> any any (sid:1;)", "'10.0.0' is not an address"},
      {"alert tcp 10.0.0.0/33 any -> any any (sid:1;)", "from 0 to 32, not '33'"},
      {"alert tcp $NOWHERE any -> any any (sid:1;)", "'$NOWHERE' is not defined; add it to 'vars'"},
      {"alert tcp $LOOP any -> any any (sid:1;)", "refers to itself"},
      {"alert tcp !any any -> any any (sid:1;)", "matches nothing"},
      {"alert tcp any [80 -> any any (sid:1;)", "do not match"},
      {"alert tcp any 9:1 -> any any (sid:1;)", "runs backwards"},
      {"alert tcp any 65536 -> any any (sid:1;)", "a port must be"},
      {"alert icmp any 8 -> any any (sid:1;)", "ICMP has no ports"},
      {"alert udp any any -> any any (flags:S; sid:1;)", "only TCP has flags"},
      {with("sid:2;"), "sid is given twice"},
      {with("lua:x;"), "the keyword 'lua' is not supported"},
      {with("flowbits:set;"), "flowbits needs a name"},
      {with("threshold:type limit, count 1;"), "needs type, track, count and seconds"},
      {with("byte_test:9,=,1,0;"), "at most 8 bytes"},
      {with("byte_test:1,=,unknown,0;"), "must be a number"},
      {with("http.uri;"), "has nothing to match after it"},
      {with(R"(flow:to_client; http.uri; content:"a";)"), "only in what a client sends"},
      {with(R"(http.uri; content:"a"; tls.sni; content:"a";)"), "cannot be in a rule about http"},
      {with(R"(dsize:1; http.uri; content:"a";)"), "cannot be used with a buffer"},
      {with("flow:to_server,to_client;"), "contradicts"},
      {with("flow:sideways;"), "'sideways' is not supported"},
      {with("nocase;"), "needs a content before it"},
      {with(R"(content:"a;b";)"), "with each ';' escaped"},
      {with(R"(content:"|4|";)"), "not pairs of hex digits"},
      {with(R"(content:"|41";)"), "lacks a closing '|'"},
      {with(R"(content:"a\n";)"), "unknown escape"},
      {with(R"(content:"";)"), "is empty"},
      {with(R"(content:"abc"; depth:2;)"), "3 bytes cannot fit in a depth or within of 2"},
      {with(R"(content:"a"; content:"b"; within:4; offset:1;)"), "cannot mix offset or depth"},
      {with(R"(pcre:"/b)(c/";)"), "does not compile: unmatched closing parenthesis"},
      {with(R"(pcre:"/a/k";)"), "the pcre flag 'k'"},
      {with("flags:Q;"), "not a valid list of TCP flags"},
      {with("dsize:5<>6;"), "dsize can never match '5<>6'"},
      {with(R"(http.host; content:"A.org";)"), "can never match"},
      {with("msg:\"a\0\";"s), "NUL"},
      {with(std::string(ids::kMaxRuleLength, ' ')), "is over 65536 bytes"},
  };
  const ids::Variables variables = [](const std::string& name) {
    return name == "LOOP" ? std::optional("[$LOOP,$LOOP]"s) : std::nullopt;
  };
  for (const auto& [text, cause] : cases) {
    const ids::ParsedRules parsed = parsed_from("# A comment.\n\n" + text, variables);
    ASSERT_EQ(parsed.problems.size(), 1) << text;
    EXPECT_THAT(parsed.rules, IsEmpty());
    EXPECT_EQ(parsed.problems[0].line, 3);
    EXPECT_THAT(parsed.problems[0].cause, HasSubstr(cause));
  }
}

TEST(IdsParser, ReadsFilesAsPeopleSaveThem) {
  const ids::ParsedRules parsed = parsed_from(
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
      parsed_from("# A comment.\r\ralert ip any any -> any any \\\r(sid:9;)\r");
  ASSERT_EQ(parsed.rules.size(), 1);
  EXPECT_EQ(parsed.rules[0].line, 3);
}

TEST_F(IdsTest, WarnsOfEachRuleThatItLeavesOut) {
  const std::string rules = kAlertOnAttack + R"(
alert tcp any any -> any any (pcre:"/(a/"; sid:2;)
alert tcp any any -> any any (content:"again"; sid:1;)
alert tcp any any -> any any (filename:"a"; sid:5;))";
  EXPECT_THAT(
      warnings_of(configured(rules, R"(, "vars": {"HOMENET": "any"})")),
      ElementsAre(HasSubstr("a.rules:2: the pcre '(a' does not compile"),
                  HasSubstr("a.rules:3: sid 1 is already used at a.rules:1"),
                  HasSubstr("a.rules:4: the keyword 'filename'"), "no rule uses '$HOMENET'"));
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
      {R"(pcre:/(a.)\1(?=b)/;)", {"axaxb"}, {"axayb", "axaxc"}},
      {R"(content:"ab"; content:"xa"; distance:-3; within:2;)", {"xab"}, {"x.ab", "abxa"}},
      {R"(content:"ab"; content:!"c"; within:2; isdataat:2,relative;)",
       {"ab...", "abc..ab..."},
       {"ab.c.", "ab."}},
      {R"(content:"n"; byte_test:2,>,0x0101,0,relative;)", {"n\1\2"}, {"n\1\1", "n\2"}},
      {R"(content:"n"; byte_test:2,=,0x0201,0,relative,little;)", {"n\1\2"}, {"n\2\1"}},
      {R"(content:"n"; byte_test:1,!&,4,0,relative;)", {"n\3"}, {"n\5"}},
      {R"(content:"n"; byte_test:3,=,26,0,relative,string,hex;)", {"n01a"}, {"n026"}},
      {R"(content:"n"; byte_jump:1,0,relative,multiplier 2; content:"x"; within:1;)",
       {"n\2....x"},
       {"n\2..x..", "n\xff.x"}},
      {R"(content:"n"; byte_extract:1,0,size,relative; content:"x"; distance:size; within:1;)",
       {"n\2..x"},
       {"n\2.x."}},
      {R"(content:"n"; byte_extract:1,0,d,relative; \
          byte_math:bytes 1,offset 0,oper /,rvalue d,result q,relative; byte_test:1,>,q,0,relative;)",
       {"n\2\6\4"},
       {"n\2\6\3", "n\0\6\4"s}},
      {R"(content:"k="; base64_decode:relative; base64_data; content:"evil";)",
       {"k=ZXZpbA=="},
       {"k=evil"}},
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
    // As in Suricata, a header alone alerts once for a flow, unless it negates an address.
    const bool is_negated = testing::Value(header, testing::ContainsRegex("!\\[?10|EXTERNAL"));
    EXPECT_EQ(alerts_on(datagram.frame()), is_negated ? alerts : 0) << header;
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

TEST_F(IdsTest, IfAllIsHomeThenAllIsExternalToo) {
  start("alert udp $EXTERNAL_NET any -> $HOME_NET any (sid:1;)",
        R"(, "vars": {"HOME_NET": "any"})");
  EXPECT_EQ(alerts_on(udp("")), 1);
}

TEST_F(IdsTest, AHandshakeIsNotYetEstablished) {
  start("alert tcp any any -> any any (flow:established; sid:1;)");
  connect();
  EXPECT_EQ(count("alerts"), 0);
  EXPECT_EQ(alerts_on(client_.ack(0)), 1);
}

TEST_F(IdsTest, StreamSizeCountsTheSegmentAtHand) {
  start(R"(alert tcp any any -> any any (content:"x"; dsize:>0; stream_size:client,>,6; sid:1;))");
  connect();
  EXPECT_EQ(alerts_on(client_.send(0, "xxxxx")), 0);
  EXPECT_EQ(alerts_on(client_.send(5, "x")), 1);
}

TEST_F(IdsTest, FlowbitsJoinRulesWithinOneFlow) {
  start(R"(alert tcp any any -> any any (content:"user"; flowbits:set,a; flowbits:noalert; sid:1;)
           alert tcp any any -> any any (content:"quit"; flowbits:unset,a; noalert; sid:2;)
           alert tcp any any -> any any (content:"ok"; dsize:2; flowbits:isset,b|a; sid:3;)
           alert tcp any any -> any any (content:"ok"; dsize:2; flowbits:isnotset,a; sid:4;)
           alert tcp any any -> any any (dsize:4; flowbits:isset,a; sid:5;))");
  Talk first = talk();
  first.ask("user");
  EXPECT_EQ(count("rule_1:5"), 1) << "a rule sees a bit that the same packet sets";
  talk().answer("ok");
  first.answer("ok");
  first.ask("quit!");
  first.answer("ok");
  EXPECT_EQ(count("rule_1:3"), 1);
  EXPECT_EQ(count("rule_1:4"), 2);
  EXPECT_EQ(count("alerts"), 4);
}

TEST_F(IdsTest, AFlowHoldsAnyNumberOfFlowbits) {
  std::string rules = R"(alert udp any any -> any any (content:"b"; flowbits:isset,0; \
                         flowbits:isset,99; sid:1;))";
  for (int bit = 0; bit < 100; ++bit) {
    rules += fmt::format(
        "\nalert udp any any -> any any (content:\"a\"; flowbits:set,{}; noalert; sid:{};)", bit,
        bit + 2);
  }
  start(rules);
  EXPECT_EQ(alerts_on(udp("b")) + alerts_on(udp("a")), 0);
  EXPECT_EQ(alerts_on(udp("b")), 1);
}

TEST_F(IdsTest, ThresholdsCountAcrossFlowsAndStartAnewWithTime) {
  const std::pair<std::string, std::string> cases[] = {
      {"threshold:type limit, track by_src, count 2, seconds 60;", "1100000"},
      {"threshold:type threshold, track by_dst, count 3, seconds 60;", "0010010"},
      {"threshold:type both, track by_both, count 3, seconds 60;", "0010000"},
      {"threshold:type limit, track by_flow, count 1, seconds 60;", "1111111"},
      {"detection_filter:track by_rule, count 3, seconds 60;", "0001111"},
  };
  for (const auto& [option, expected] : cases) {
    start(R"(alert udp any any -> any any (content:"a"; sid:1; )" + option + ")");
    for (int period = 0; period < 2; ++period) {
      std::string alerts;
      while (alerts.size() < expected.size()) {
        alerts += std::to_string(alerts_on(udp("a", {.source_port = ++last_port_})));
      }
      EXPECT_EQ(alerts, expected) << option;
      rig_->idle_for(62 * kSecond);
    }
  }
}

TEST_F(IdsTest, AThresholdIsKeptForEachSourceAndThroughAChange) {
  const std::string rule = R"(drop udp any any -> any any (content:"a"; \
      threshold:type limit, track by_src, count 1, seconds 60; sid:1;))";
  start(rule);
  EXPECT_EQ(alerts_on(udp("a")), 1);
  EXPECT_EQ(alerts_on(udp("a", {.source = "10.0.0.2"})), 1);
  change_to(rule);
  EXPECT_EQ(alerts_on(udp("a")), 0);
  EXPECT_TRUE(drops(udp("a"))) << "a limit silences alerts, and not the action";
}

TEST_F(IdsTest, RejectAnswersTheSender) {
  start(R"(reject ip any any -> any any (content:"attack"; sid:1;))");
  connect();
  EXPECT_TRUE(drops(client_.send(0, "attack")));
  EXPECT_TRUE(drops(udp("attack")));
  EXPECT_TRUE(drops(server_.send(0, "more")));
  EXPECT_EQ(rig_->host.rejected, 2);
}

TEST_F(IdsTest, ClassificationGivesCategoryAndSeverity) {
  std::ofstream(folder_ / "c.config") << "# A comment.\nconfig classification: c,Bad thing,2\n";
  start(R"(alert udp any any -> any any (classtype:c; sid:1;))",
        R"(, "log": "eve.json", "classification": "c.config")");
  rig_->pass(udp(""));
  EXPECT_THAT(finished_log(), HasSubstr(R"("category":"Bad thing","severity":2)"));
}

TEST_F(IdsTest, ALongListOfAddressesFindsExactlyItsOwn) {
  std::string rules;
  for (int host = 0; host < 2000; host += 2) {
    rules += fmt::format("alert ip 10.1.{}.{} any -> any any (sid:{};)\n", host / 256, host % 256,
                         host + 1);
  }
  start(rules);
  for (int host = 0; host < 2000; host += 7) {
    rig_->pass(udp("", {.source = fmt::format("10.1.{}.{}", host / 256, host % 256)}));
  }
  const Counts counts = rig_->counts("edge/ids");
  for (int host = 0; host < 2000; ++host) {
    EXPECT_EQ(counts.contains(fmt::format("rule_1:{}", host + 1)), host % 14 == 0) << host;
  }
}

TEST_F(IdsTest, ACostlyRuleMeetsItsLimitAndSparesTheOthers) {
  start(R"(alert udp any any -> any any (pcre:"/^(?:a|aa)+\d?$/"; sid:1;)
           alert udp any any -> any any (content:"a"; content:"a"; within:900; content:"a"; \
               within:900; content:"a"; within:900; content:"?"; within:1; sid:2;)
           alert udp any any -> any any (content:"a!"; sid:3;))");
  EXPECT_EQ(alerts_on(udp(std::string(1000, 'a') + "!?")), 1);
  EXPECT_EQ(count("rule_1:3"), 1);
  EXPECT_EQ(count("pcre_limit"), 1);
  EXPECT_EQ(count("work_limit"), 1);
}

}  // namespace
}  // namespace flowshift::test::intrusion
