"""The NAT, the firewall and the load balancer on the gateway of docs/gateway.md."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from tests.gateway.lab import SERVER
from tests.support.command import wait_until

FETCH = f"curl -sSf -m 5 {SERVER}"

# Crafted packets of a protocol without ports. The server returns each, and says where it came from.
TUNNEL_END = """
import socket, sys
end = socket.socket(type=socket.SOCK_RAW, proto=int(sys.argv[1]))
end.bind((sys.argv[2], 0))
while True:
    packet, (source, _) = end.recvfrom(1500)
    end.sendto(packet[20:] + source.encode(), (source, 0))
"""
TUNNEL_START = """
import socket
start = socket.socket(type=socket.SOCK_RAW, proto={protocol})
start.settimeout(0.2)
for _ in range(150):
    start.sendto(bytes(8), ("{server}", 0))
    try:
        print(start.recv(1500)[28:].decode())
        break
    except TimeoutError:
        pass
"""


def drops(lab):
    return {reason: count for reason, count in lab.status()["packets"]["dropped"].items() if count}


def who(lab, endpoint, at):
    status, text = lab.attempt(f"flowshift who {endpoint} nat.jsonl --json --at {at.isoformat()}")
    return json.loads(text)["holders"] if status == 0 else []


@pytest.mark.parametrize(
    ("filtering", "verdict"),
    [
        ("endpoint_independent", "Endpoint Independent"),
        ("address_dependent", "Address Dependent"),
        ("address_and_port_dependent", "Address and Port Dependent"),
    ],
)
def test_coturn_finds_the_behaviour_that_was_asked_for(lab, filtering, verdict):
    lab.follow_page(lambda page: re.sub(r"filtering: \w+", f"filtering: {filtering}", page))
    lab.run("ip address add 198.51.100.3/32 dev lo", "provider")
    options = "-n -S -z --no-cli --no-tls --no-dtls --no-tcp -l stdout --pidfile= -m 1"
    lab.start(f"ip netns exec provider turnserver {options} -L {SERVER} -L 198.51.100.3")
    wait_until(lambda: lab.run("ss -Hlun 'sport = 3479'", "provider").count("198.51.100") >= 2)
    found = lab.run(f"turnutils_natdiscovery -m -f {SERVER}", "subscriber")
    assert "NAT with Endpoint Independent Mapping" in found
    assert f"NAT with {verdict} Filtering" in found


def test_a_busy_subscriber_is_served_and_one_at_its_quota_costs_no_other_a_packet(lab):
    lab.follow_page()
    many = f"curl -sSf -Z --parallel-max 8 -H 'Connection: close' '{SERVER}/?[1-20000]' | wc -l"
    assert lab.run(many, "subscriber").split()[-1] == "20000"
    assert not {reason for reason in drops(lab) if reason.startswith("nat_")}

    greedy = f"""
import socket, time
for port in range(1024, 26_000):
    with socket.socket(type=socket.SOCK_DGRAM) as one:
        one.bind(("100.64.0.7", port))
        one.sendto(b"", ("{SERVER}", 9))
    if port % 100 == 0:
        time.sleep(0.005)
"""
    lab.python(greedy, "subscriber")
    wait_until(lambda: drops(lab).get("nat_quota", 0) > 1000)
    assert lab.status()["nats"]["edge/nat"]["busiest_hosts"]["100.64.0.7"] <= 20_000
    for host in range(8, 40):
        lab.run(f"ip address add 100.64.0.{host}/22 dev eth0", "subscriber")
        lab.run(f"{FETCH}/?[1-10] --interface 100.64.0.{host} -H 'Connection: close'", "subscriber")
    assert "nat_ports_exhausted" not in drops(lab)


def crash_after_a_connection(lab):
    """Returns its outside address and port, and a time at which it had them."""
    lab.follow_page()
    seen = lab.run(f"{FETCH} --local-port 5555", "subscriber").strip()
    during = datetime.now(UTC)
    wait_until(lambda: who(lab, seen, during))
    subscriber = bytes([100, 64, 0, 7])
    wait_until(lambda: subscriber in (lab.folder / "flows.state.journal").read_bytes())
    lab.run("kill -9 $worker && tail --pid $worker -s 0.05 -f /dev/null")
    return seen, during


def test_a_port_that_outlasts_a_crash_keeps_its_holder_in_the_logs(lab):
    seen, during = crash_after_a_connection(lab)
    lab.start_worker()
    for moment in (during, datetime.now(UTC)):
        (holder,) = who(lab, seen, moment)
        assert holder["inside"] == {"address": "100.64.0.7", "port": 5555}


def test_the_logs_tell_who_had_a_port_also_after_a_crash_that_loses_it(lab):
    seen, during = crash_after_a_connection(lab)
    (lab.folder / "flows.state.journal").unlink()
    lab.start_worker()
    (holder,) = who(lab, seen, during)
    assert holder["inside"] == {"address": "100.64.0.7", "port": 5555}
    assert holder["until"]
    assert not holder["end_is_logged"]
    assert not who(lab, seen, datetime.now(UTC))

    lab.run("kill $(cat nfcapd.pid) && tail --pid $(cat nfcapd.pid) -s 0.05 -f /dev/null || true")
    wait_until(lambda: list(lab.folder.glob("events/nfcapd.2*")))
    records = lab.run("nfdump -R events -o raw").split("Flow Record")
    address, port = seen.split(":")
    (record,) = (each for each in records if re.search(r"src port += +5555\n", each))
    for field in (
        r"src addr += +100\.64\.0\.7",
        rf"src xlt ip += +{address}",
        rf"src xlt port += +{port}",
    ):
        assert re.search(field + r"\n", record), record


def test_gre_and_esp_pass_through(lab):
    lab.follow_page()
    (lab.folder / "tunnel.py").write_text(TUNNEL_END)
    pool_address = (lab.folder / "seen").read_text().partition(":")[0]
    for protocol in (47, 50):
        lab.start(f"ip netns exec provider python tunnel.py {protocol} {SERVER}")
        program = TUNNEL_START.format(protocol=protocol, server=SERVER)
        assert lab.python(program, "subscriber") == pool_address + "\n"
    lab.run("flowshift apply gateway.yaml")
    assert lab.run("flowshift flows --protocol esp").startswith("esp 100.64.0.7:0")


def test_the_firewall_rejects_logs_and_ends_what_new_rules_deny(lab):
    lab.follow_page()
    lab.run("ip address add 198.51.100.3/32 dev lo", "provider")
    could_not_connect = 7
    assert lab.attempt(f"curl -m 20 {SERVER}:25", "subscriber")[0] == could_not_connect
    lab.run("ip route add 100.64.0.0/22 via 192.0.2.2", "provider")
    assert not lab.works("ping -c 1 -W 0.3 100.64.0.7", "provider")
    wait_until(lambda: (lab.folder / "denied.jsonl").read_text().count("\n") == 2)
    lines = map(json.loads, (lab.folder / "denied.jsonl").read_text().splitlines())
    assert [(each["action"], each["rule"], each["from"]) for each in lines] == [
        ("reject", "smtp", "inside"),
        ("deny", "default", "outside"),
    ]

    for server in (SERVER, "198.51.100.3"):
        lab.start(f"ip netns exec subscriber bash -c 'exec 3<>/dev/tcp/{server}/80; sleep 600'")
    wait_until(lambda: "established" in lab.run("flowshift flows 198.51.100.3"))
    lab.run("echo 198.51.100.3 >> blocked.txt")
    assert "and 1 ended" in lab.run("flowshift apply gateway.yaml")
    assert lab.run("flowshift flows 198.51.100.3") == "No flow matches\n"
    assert "established" in lab.run(f"flowshift flows {SERVER}:80")
    assert re.fullmatch(r"Ended [1-9]\d* flows?\n", lab.run(f"flowshift flows {SERVER}:80 --end"))
    assert lab.run(f"flowshift flows {SERVER}:80") == "No flow matches\n"
    wait_until(lambda: '"reason":"cleared"' in (lab.folder / "nat.jsonl").read_text())


def test_the_balancer_avoids_a_dead_backend_and_a_drain_outlasts_apply(lab):
    balancer = """      - loadbalancer:
          address: 203.0.113.1:80
          backends: [100.64.0.7:8001, 100.64.0.7:8002]
```"""
    rule = (
        "            - {allow: tcp dst port 80, from: outside, to: inside}\n          log: denied"
    )
    lab.follow_page(
        lambda page: page.replace(":4739\n```", f":4739\n{balancer}").replace(
            "          log: denied", rule
        )
    )
    for port in (8001, 8002):
        server = f"server {{ listen {port}; return 200 '{port} '; }}"
        text = (
            f"pid {port}.pid; master_process off; events {{}} http {{ access_log off; {server} }}"
        )
        (lab.folder / f"{port}.conf").write_text(text)
        lab.run(f'nginx -p "$PWD" -c {port}.conf -e stderr', "subscriber")

    def answers():
        status, text = lab.attempt(
            "curl -sf --fail-early -H 'Connection: close' '203.0.113.1/[1-30]'", "provider"
        )
        return set(text.split()) if status == 0 else None

    def backends():
        return [(each["state"], each["healthy"]) for each in lab.status()["backends"]]

    wait_until(lambda: answers() == {"8001", "8002"})
    lab.run("kill -9 $(cat 8002.pid)")
    start = time.monotonic()
    wait_until(lambda: answers() == {"8001"})
    print(f"requests stopped failing after {time.monotonic() - start:.1f} s")
    wait_until(lambda: backends() == [("active", True), ("active", False)])

    lab.run(
        "flowshift adjust edge/loadbalancer "
        "'backends: [{address: 100.64.0.7:8001, state: draining}]'"
    )
    lab.edit("gateway.yaml", "100.64.0.7:8002]", "100.64.0.7:8002, 100.64.0.7:8003]")
    assert "warning" not in lab.run("flowshift apply gateway.yaml")
    wait_until(lambda: len(backends()) == 3)
    assert backends()[:2] == [("draining", True), ("active", False)]
