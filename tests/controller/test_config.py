import gzip
import re
import sys

import pytest
import yaml
from pydantic import ValidationError

from flowshift.controller.config import ConfigError, document, load_config
from flowshift.controller.config.message import to_message
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.config.schema import usable_cpus
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.v1.config_pb2 import Chain
from tests.support.command import ROOT

CHAINS = "chains: [{name: a, functions: [monitor]}]\n"
EVERYTHING = """\
version: 1
worker:
  address: 127.0.0.1:7470
  cores: 6
  shards: 64
  max_flows: 1_000_000
  flow_timeout: 30s
  ring_size: 512
  hold_size: 1024
ports:
  - {name: inside, type: af_packet, device: veth0}
  - {name: outside, type: pci, device: "0000:01:00.0"}
chains:
  - name: edge  # caf\N{LATIN SMALL LETTER E WITH ACUTE}
    match: ip or ip6
    ports: [inside, outside]
    shard_key: inside_address
    inside: [10.0.0.0/8]
    functions:
      - nat: {inside: [10.0.0.0/8], addresses: [203.0.113.0/28]}
      - monitor
classes:
  priority:
    match: udp port 53
    slo: {latency: 200us, percentile: 99.5}
  regular:
    slo: {latency: 2ms}
control:
  policy: rss
  long: 2s
  short: 50ms
  solver: ortools
  initial_cores: 3
  min_cores: 2
  reflex: false
  max_utilisation: 0.7
  min_fan_in: 2
  in_core_priority: false
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        file = tmp_path / "c.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(file, **options)

    return load


@pytest.fixture
def refuse(load, tmp_path):
    def refuse(content, **options):
        with pytest.raises(ConfigError) as caught:
            load(content, **options)
        return str(caught.value).replace(f"{tmp_path}/c.yaml:", "").splitlines()

    return refuse


def test_defaults(load):
    config = load(CHAINS + "worker:\ncontrol:\n")
    assert config.control.policy == "slo"
    cores = min(4, usable_cpus())
    assert policy_settings(config, 0) == PolicySettings(
        cores, 128, initial_cores=cores, reflex=True
    )


def test_every_setting_reaches_the_policy(load):
    assert policy_settings(load(EVERYTHING), seed=7) == PolicySettings(
        cores=6,
        shards=64,
        initial_cores=3,
        min_cores=2,
        reflex=False,
        long_ns=2_000_000_000,
        short_ns=50_000_000,
        priority_slo=Slo(200_000, 99.5),
        regular_slo=Slo(2_000_000),
        max_utilisation=0.7,
        in_core_priority=False,
        min_fan_in=2,
        seed=7,
    )


def test_every_setting_reaches_the_worker(load):
    message = to_message(load(EVERYTHING), seed=7)
    assert (message.cores, message.shards, message.max_flows) == (6, 64, 1_000_000)
    assert (message.ring_size, message.hold_size, message.seed) == (512, 1024, 7)
    assert message.flow_timeout_ns == 30 * 10**9
    assert message.priority_match == "udp port 53"
    assert message.first_come_first_served
    (chain,) = message.chains
    assert (chain.name, chain.match, chain.inside) == ("edge", "ip or ip6", ["10.0.0.0/8"])
    assert chain.shard_key == Chain.SHARD_KEY_INSIDE_ADDRESS
    assert [function.type for function in chain.functions] == ["nat", "monitor"]
    assert list(chain.functions[0].arguments["addresses"]) == ["203.0.113.0/28"]


def test_fewer_cores_on_the_command_line_cap_the_initial_cores(load):
    assert policy_settings(load(EVERYTHING).overridden(cores=2), 0).initial_cores == 2


def test_settings_are_frozen(load):
    with pytest.raises(ValidationError, match="frozen"):
        load(CHAINS).worker.cores = 9


def shouted(text):
    return re.sub(r"\d(us|ms|s)\b|rss|ortools|af_packet|inside_address", _upper, text)


def _upper(match):
    return match[0].upper()


VARIANTS = {
    "byte order mark": EVERYTHING.encode("utf-8-sig"),
    "CRLF": EVERYTHING.replace("\n", "\r\n"),
    "UTF-16": EVERYTHING.encode("utf-16"),
    "UTF-16 without a mark": EVERYTHING.encode("utf-16-be"),
    "gzip": gzip.compress(EVERYTHING.encode()),
    "letter case": shouted(EVERYTHING),
    "document markers": f"---\n{EVERYTHING}---\n",
    "quoted numbers": EVERYTHING.replace("cores: 6", "cores: '6'"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_file_saved_another_way(load, variant):
    assert load(VARIANTS[variant]) == load(EVERYTHING)


def test_anchors_and_merges(load):
    config = load("chains:\n- &a {name: a, match: tcp, functions: [monitor]}\n- {<<: *a, name: no}")
    assert [(chain.name, chain.match) for chain in config.chains] == [("a", "tcp"), ("no", "tcp")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wroker: {}", "1:1: wroker: unknown key; did you mean 'worker'?"),
        ("worker: {core: 2}", "1:10: worker.core: unknown key; did you mean 'cores'?"),
        ("control: {long_ns: 1s}", "1:11: control.long_ns: unknown key; did you mean 'long'?"),
        ("classes: {x: 1}", "1:11: classes.x: unknown key; expected one of: priority, regular"),
        ("worker: {cores: 2, cores: 3}", "1:20: worker.cores: duplicate key; it is already set on"),
        ("version: 2", "1:1: version: unsupported version 2"),
        ("worker: [2]", "1:1: worker: expected a mapping of keys to values, not a list"),
        ("worker: {cores: many}", "1:10: worker.cores: expected a whole number, not 'many'"),
        ("worker: {cores: true}", "1:10: worker.cores: expected a whole number, not 'true'"),
        ("worker: {cores: 2.5}", "1:10: worker.cores: expected a whole number, not '2.5'"),
        ("worker: {cores: }", "1:10: worker.cores: expected a whole number, not an empty value"),
        ("worker: {cores: 0}", "1:10: worker.cores: must be at least 1, not '0'"),
        ("worker: {cores: 65}", "1:10: worker.cores: must be at most 64, not '65'"),
        ("worker: {shards: 100}", "1:10: worker.shards: must be a power of two, such as 64 or 128"),
        ("worker: {shards: 8192}", "1:10: worker.shards: must be at most 4096"),
        ("worker: {max_flows: 2000000000}", "1:10: worker.max_flows: must be at most 1073741824"),
        ("worker: {ring_size: 4}", "1:10: worker.ring_size: must be at least 8"),
        ("worker: {hold_size: 5000000}", "1:10: worker.hold_size: must be at most 4194304"),
        ("worker: {flow_timeout: 0s}", "1:10: worker.flow_timeout: must be between 1ms and 336h"),
        ("worker: {address: here}", "1:10: worker.address: expected HOST:PORT or unix:PATH"),
        ("worker: {address: 'a:70000'}", "1:10: worker.address: expected HOST:PORT or unix:PATH"),
        ("control: {short: 100}", "1:11: control.short: '100' needs a unit; use one of: ns, us,"),
        ("control: {short: [1s]}", "1:11: control.short: expected a duration"),
        ("control: {short: 10us}", "1:11: control.short: must be between 1ms and 1h, not 10us"),
        ("control: {short: 2s}", "1:11: control.short: 'short' (2s) must not exceed 'long' (1s)"),
        ("control: {policy: slow}", "1:11: control.policy: unknown policy 'slow'; did you mean"),
        ("control: {solver: x}", "1:11: control.solver: unknown solver 'x'; expected one of:"),
        ("control: {max_utilisation: 85}", "1:11: control.max_utilisation: must be at most 1"),
        ("control: {max_utilisation: nan}", "1:11: control.max_utilisation: expected a number"),
        ("control: {min_fan_in: 3}", "1:11: control.min_fan_in: must be at most 2"),
        ("control: {in_core_priority: 7}", "1:11: control.in_core_priority: expected true or"),
        ("control: {initial_cores: 3}\nworker: {cores: 2}", "1:11: control.initial_cores: must be"),
        (
            "classes: {regular: {slo: {}}}",
            "1:21: classes.regular.slo.latency: this key is required",
        ),
        (
            "classes: {regular: {slo: {latency: 1ms, percentile: 100}}}",
            "1:41: classes.regular.slo.percentile: must be less than 100",
        ),
        ("ports: {a: b}", "1:1: ports: expected a list, not a mapping"),
        ("ports: [{name: a, type: tab, device: d}]", "1:19: ports[0].type: unknown port type"),
        ("ports: [{name: a, type: tap, device: ''}]", "1:30: ports[0].device: must not be empty"),
        ("ports: [&p {name: a, type: tap, device: d}, *p]", "1:45: ports[1].name: duplicate name"),
        ("ports: [{name: a, type: tap, device: d, queue_size: 99}]", "1:41: ports[0].queue_size"),
        ("ports: [{name: a, type: tap, device: d, wire_order: 7}]", "1:41: ports[0].wire_order"),
        ("worker:\n\tcores: 2", "2:1: invalid YAML: found a tab; use spaces"),
        ("worker: {cores: 2", "2:7: invalid YAML: expected ',' or '}'"),
        ("worker: \0", "1:9: not YAML text"),
        ("worker: !!python/object:os.system {}", "1:9: worker: YAML tags are not supported"),
        ("worker: *w", "1:9: worker: no complete value above is marked '&w'"),
        ("worker: &w [*w]", "1:13: worker[0]: no complete value above is marked '&w'"),
        ("worker: {<<: 1}", "1:10: worker.<<: only mappings can be merged"),
        ("[a]: b", "1:1: a key must be a plain word"),
        ("version: 1\n---", "3:1: a second YAML document"),
    ],
)
def test_refused_settings(refuse, line, message):
    (problem,) = refuse(f"{line}\n{CHAINS}")
    assert problem.startswith(message)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("", "1:1: chains: needs at least one chain"),
        ("{functions: []}", "2:1: chains[0].name: this key is required"),
        ("{name: a, function: []}", "2:11: chains[0].function: unknown key; did you mean"),
        ("{name: a/b, functions: []}", "2:2: chains[0].name: a name is one line"),
        ("{name: [a], functions: []}", "2:2: chains[0].name: expected text, not a list"),
        ("&c {name: a, functions: [monitor]}, *c", "2:37: chains[1].name: duplicate name 'a'"),
        ("{name: a, functions: monitor}", "2:11: chains[0].functions: expected a list"),
        ("{name: a, functions: [[]]}", "2:23: chains[0].functions[0]: expected a function"),
        ("{name: a, functions: [{nat: , x: 1}]}", "2:23: chains[0].functions[0]: one function per"),
        ("{name: a, functions: [{nat: 1}]}", "2:23: chains[0].functions[0]: the arguments of"),
        (f"{{name: a, functions: [{'m,' * 33}]}}", "2:11: chains[0].functions: takes at most 32"),
        ("{name: a, functions: [], ports: [x]}", "2:26: chains[0].ports: expected two ports"),
        ("{name: a, functions: [], shard_key: x}", "2:26: chains[0].shard_key: unknown shard key"),
    ],
)
def test_refused_chains(refuse, chain, message):
    (problem,) = refuse(f"chains: [\n{chain}]")
    assert problem.startswith(message)


@pytest.mark.parametrize(
    ("old", "new", "place", "cause"),
    [
        ("[inside, outside]", "[inside, outsde]", "16:21", "did you mean 'outside'?"),
        ("ip or ip6", "ip or or", "15:5", "chains[0].match"),
        ("udp port 53", "udp prot 53", "24:5", "classes.priority.match"),
        ("- monitor", "- moniter", "21:9", "monitor"),
        ("203.0.113.0/28", "203.0.113.0/33", "20:", "addresses"),
        ("0/28]}", "0/28], tcp_timout: 1s}", "20:66", "tcp_timeout"),
        ("0/28]}", "0/28], tcp_timeout: 5}", "20:66", "unit"),
        (", addresses: [203.0.113.0/28]", "", "20:9", "addresses"),
        ("    inside: [10.0.0.0/8]", "    inside: [ten]", "18:", "ten"),
    ],
)
def test_refused_references_filters_and_functions(refuse, old, new, place, cause):
    (problem,) = refuse(EVERYTHING.replace(old, new))
    assert problem.startswith(place)
    assert cause in problem


@pytest.mark.parametrize(
    ("types", "chain_keys", "message"),
    [
        ((), "", "`run` needs at least one port"),
        (("pci",) * 3, ", ports: [p0, p1]", "ports[2]: of more than two ports, each needs"),
    ],
)
def test_valid_ports_that_cannot_run(load, refuse, types, chain_keys, message):
    ports = ", ".join(f"{{name: p{i}, type: {each}, device: d}}" for i, each in enumerate(types))
    text = f"ports: [{ports}]\nchains: [{{name: a, functions: []{chain_keys}}}]"
    load(text)
    (problem,) = refuse(text, live=True)
    assert message in problem


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("address: 10.0.0.1", "address: expected an address with its prefix length"),
        ("address: 10.0.0.0/24", "10.0.0.0 names all of 10.0.0.0/24; choose one host"),
        ("address: '2001:db8::1/64', mtu: 1200", "IPv6 needs an 'mtu' of at least 1280"),
        ("address: '2001:db8::1/64', gateway: 10.0.0.9", "gateway: needs an IPv4 'address'"),
        ("address: [10.0.0.1/24, 10.0.0.1/24]", "address: 10.0.0.1/24 is listed twice"),
        ("vlans: [{id: 7}, {id: 7}]", "vlans[1].id: VLAN 7 is listed twice"),
        ("vlans: [{id: 7, address: 192.0.2.9/24}]", "port 'a' already has a route"),
        ("address: 224.0.0.1/24", "224.0.0.1 is not an address that a host can have"),
        ("address: 192.0.2.9/24", "ports[1].address: port 'a' already has a route to 192.0.2.0/24"),
        ("", "ports[1]: needs an 'address', since port 'a' has one"),
        ("address: 10.0.0.1/24, gateway: 10.0.1.1", "10.0.1.1 is not in this port's subnet"),
        ("address: 10.0.0.1/24, gateway: 10.0.0.1", "10.0.0.1 is this port's own address"),
        ("address: 10.0.0.1/24, gateway: 10.0.0.9, proxy_arp: [10.0.0.8/29]", "is in 'proxy_arp'"),
        ("address: 10.0.0.1/24, proxy_arp: [10.0.0.9/29]", "did you mean 10.0.0.8/29?"),
        ("address: 10.0.0.1/24, routes: [{to: 10.8.0.0/16, vai: 10.0.0.2}]", "did you mean 'via'"),
    ],
)
def test_bad_routing(refuse, keys, message):
    first = "{name: a, type: tap, device: a, address: 192.0.2.1/24}"
    (problem,) = refuse(f"{CHAINS}ports: [{first}, {{name: b, type: tap, device: b, {keys}}}]")
    assert message in problem


def test_problems_of_every_kind_come_together_in_file_order(refuse):
    text = EVERYTHING.replace("2s", "2").replace("- monitor", "- m").replace("af_packet", "x")
    problems = refuse(text.replace("shards", "cores"))
    assert [problem.split(":")[0] for problem in problems] == ["5", "11", "21", "30"]


def test_a_flood_of_problems_is_cut_short(refuse):
    problems = refuse(CHAINS + "".join(f"key{number}: 1\n" for number in range(50)))
    assert problems[20:] == [" and 30 more"]


def alias_bomb(leaf, form="[%s]"):
    levels = (f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}" for n in range(12))
    return "\n".join([f"a0: &a0 {leaf}", *levels])


UNUSABLE = {
    "empty": ("", "the file is empty"),
    "only comments": ("# nothing\n---\n", "the file is empty"),
    "no chains": ("version: 1", "chains: this key is required"),
    "prose": ("hello", "expected a mapping"),
    "Latin-1": (b"\n# caf\xe9\nversion: 1", "line 2 is not UTF-8"),
    "future YAML": ("%YAML 1.9\n---\nversion: 1", "invalid YAML"),
    "pasted": ("version:\xa01\nworker:\n", "line 1 holds a no-break space"),
    "cut gzip": (gzip.compress(EVERYTHING.encode())[:50], "damaged gzip"),
    "large": ("#" * (2 << 20), "larger than the limit of 1 MiB"),
    "large once unzipped": (gzip.compress(b"#" * (2 << 20)), "larger than the limit of 1 MiB"),
    "deep": ("[" * 100_000, "nested more than 24 levels"),
    "deep through aliases": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)),
        "nested more than 24 levels",
    ),
    "many aliases": (alias_bomb("x"), "more than 100,000 values"),
    "long aliases": (alias_bomb("x" * 1000), "more than 4 MiB"),
    "many merges": (alias_bomb("{k: v}", "{<<: [%s]}"), "more than 100,000 values"),
    "aliases of a key": (f"? &a {'x' * 2000}\n: [{'*a,' * 3000}]", "more than 4 MiB"),
    "many chains": (f"chains: [&c {{name: a, functions: []}}{', *c' * 64}]", "at most 64"),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_unusable_files(refuse, case):
    content, cause = UNUSABLE[case]
    (problem,) = refuse(content)
    assert cause in problem


OVERSIZED = {
    "list": f"[{'a,' * 200_000}]",
    "documents": "---\n" * 200_000,
    "aliases after padding": f"padding: [{'a:1,' * 10_000}]\n{alias_bomb('x')}",
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_long_oversized_files_never_reach_the_slow_parser(refuse, monkeypatch, case):
    assert yaml.__with_libyaml__, "PyYAML lacks its C loader; install it from a wheel"
    monkeypatch.delattr(document, "YAML")
    (problem,) = refuse(OVERSIZED[case])
    assert "more than 100,000 values" in problem


@pytest.mark.parametrize("case", ["deep through aliases", "many aliases", "long aliases"])
def test_the_limits_hold_without_libyaml(refuse, monkeypatch, case):
    text = f"#{'.' * 5000}\n{UNUSABLE[case][0]}"
    usual = refuse(text)
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert refuse(text) == usual


def test_a_long_file_that_libyaml_cannot_read(load):
    assert load(f"#{'.' * 5000}\nversion: &a.b 1\n{CHAINS}") == load(CHAINS)


def test_own_keys_win_over_merged_ones_and_earlier_over_later(load):
    worker = load(CHAINS + "worker: {<<: [{batch: 1, cores: 1}, {batch: 2}], cores: 3}").worker
    assert (worker.batch, worker.cores) == (1, 3)


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: cannot read it: No such file"):
        load_config(tmp_path / "absent.yaml")


def test_the_manuals_example_is_valid(load):
    manual = (ROOT / "docs/configuration.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    assert [chain.name for chain in load(example).chains] == ["edge"]
