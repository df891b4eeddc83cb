"""No output or log destroys another file of the same run."""

import pytest

IDS = "{ids: {rules: r.rules, log: eve.json}}"
IPFIX = "{monitor: {export: eve.json, format: ipfix}}"
WORKER = "worker: {state: flows.state, tls: keys}"
PORTS = "ports: [{name: p, type: af_packet, device: absent0}]"


@pytest.fixture
def folder(flowshift):
    flowshift.generate("--packets", 20, "--flows", 2, name="in.pcap")
    flowshift.write("r.rules", "alert ip any any -> any any (sid:1;)\n")
    flowshift.write("eve.json", '{"old":1}\n')
    for keys in ("keys", "given"):
        (flowshift.folder / keys).mkdir()
        flowshift.write(f"{keys}/key.pem", "secret")
    (flowshift.folder / "hard").hardlink_to(flowshift.folder / "r.rules")
    (flowshift.folder / "soft").symlink_to("new.json")
    return flowshift.folder


def configure(flowshift, functions):
    flowshift.write("c.yaml", f"{WORKER}\n{PORTS}\nchains: [{{name: c, functions: [{functions}]}}]")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def exporting(name):
    return f"{IDS}, {{monitor: {{export: {name}}}}}"


@pytest.mark.parametrize(
    ("functions", "command", "role"),
    [
        (IDS, "replay c.yaml in.pcap --out r.rules", "the output of --out"),
        (IDS, "replay c.yaml in.pcap --flows hard", "the output of --flows"),
        (IDS, "replay c.yaml in.pcap --json eve.json", "the output of --json"),
        (IDS, "replay c.yaml in.pcap --out flows.state", "flows.state"),
        (IDS, "replay c.yaml in.pcap --report keys/key.pem", "key.pem"),
        (IDS, "profile c.yaml in.pcap --out r.rules", "the output of --out"),
        (IDS, "controller c.yaml --json r.rules", "the output of --json"),
        (IDS, "controller c.yaml --tls given --json given/key.pem", "given/key.pem"),
        (exporting("given/key.pem"), "worker c.yaml --tls given", "in the folder of --tls"),
        (exporting("given/key.pem"), "controller c.yaml --tls given --json a", "folder of --tls"),
        (exporting("runs.csv"), "experiment sharding --config c.yaml --out .", "--out (runs.csv)"),
        (exporting("soft"), "replay c.yaml in.pcap --json new.json", "the output of --json"),
        (exporting("keys/../in.pcap"), "replay c.yaml in.pcap", "an input of this command"),
        (exporting("hard"), "check c.yaml", "read by c/ids"),
        (exporting("c.yaml"), "check c.yaml", "the configuration"),
        (exporting("flows.state"), "check c.yaml", "the file of worker.state"),
        (exporting("keys/key.pem"), "check c.yaml", "in worker.tls"),
        (f"{{monitor: {{export: r.rules}}}}, {IDS}", "check c.yaml", "the log of c/monitor"),
        (f"{IDS}, {IPFIX}", "check c.yaml", "the log of c/ids"),
        (f"{IPFIX}, {IDS}", "check c.yaml", "the binary log of c/monitor"),
    ],
)
def test_a_second_use_is_refused_and_nothing_is_lost(flowshift, folder, functions, command, role):
    configure(flowshift, functions)
    before = contents(folder)
    assert role in flowshift.refuse(*command.split())
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("functions", "options"), [(IDS, ["--out", "in.pcap"]), (exporting("in.pcap"), [])]
)
def test_nor_is_a_capture_on_standard_input(flowshift, folder, functions, options):
    configure(flowshift, functions)
    before = contents(folder)
    with (folder / "in.pcap").open("rb") as capture:
        replay = flowshift.start("replay", "c.yaml", "-", *options, stdin=capture)
    assert "input" in flowshift.finish(replay, status=2).stderr
    assert contents(folder) == before


def test_logs_of_lines_share_a_file_and_anything_shares_a_device(flowshift, folder):
    configure(flowshift, f"{exporting('eve.json')}, {IPFIX.replace('eve.json', '/dev/null')}")
    flowshift.replay("c.yaml", "in.pcap", "--out", "/dev/null")
    text = (folder / "eve.json").read_text()
    assert text.startswith('{"old":1}\n')
    assert '"alert"' in text
    assert '"end_reason"' in text
