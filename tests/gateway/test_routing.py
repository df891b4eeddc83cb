"""Real programs use the gateway of docs/gateway.md, and run on its control plane."""

import json
import random
import re

from tests.gateway.lab import PAGE, SERVER, SERVER6
from tests.support.command import wait_until

FETCH = f"curl -sSf -m 1 {SERVER}"

# It sends numbered datagrams of many flows, and a datagram's flow is its source port.
SPRAY = f"""
import socket, time
flows = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(60)]
for _ in range(3):
    for flow in flows:
        flow.sendto(b"", ("{SERVER}", 9))
    time.sleep(0.1)
"""


def check_browsing(lab):
    (lab.folder / "large").write_bytes(random.Random(1).randbytes(3_000_000))
    records = f"--host-record=example.test,{SERVER},{SERVER6}"
    lab.start(f"ip netns exec provider dnsmasq -d -C /dev/null -R -h {records}")
    for server, url in ((SERVER, SERVER), (SERVER6, f"'[{SERVER6}]'")):
        wait_until(
            lambda at=server: lab.works(f"host -W 1 -t AAAA example.test {at}", "subscriber")
        )
        lab.run(f"curl -sSf {url}/large | cmp - large", "subscriber")
        # These are too long for the uplink. IPv4's are cut up, and IPv6's sender is told to.
        wait_until(lambda at=server: lab.works(f"ping -c 1 -W 1 -s 1440 {at}", "subscriber"))
    assert "mtu 1400" in lab.run(f"ip route get {SERVER6}", "subscriber")
    lab.run("ip route flush cache", "subscriber")
    lab.run(f"ping -c 1 -W 30 -M dont -s 1440 {SERVER}", "subscriber")


def test_the_walk_through_gives_a_dual_stack_gateway(lab):
    printed = lab.follow_page()
    assert re.fullmatch(r"203\.0\.113\.\d+:\d+\n", (lab.folder / "seen").read_text())
    assert re.search(r"^2001:db8:1:0?:[\w:]+:\d+$", printed, re.MULTILINE)
    for first, second in (("100.64.0.1", SERVER), ("2001:db8:1::1", SERVER6)):
        assert re.search(rf" 1  {first} .*\n( \d  \*\n)* \d  {second} ", printed), printed
    assert "default via 192.0.2.1 dev outside proto bird" in printed
    assert re.search(r"^100\.64\.0\.7:\d+ had 203\.0\.113\.\d+:\d+ for TCP", printed, re.MULTILINE)
    assert re.search(r"most ports +100\.64\.0\.7 has", printed)
    assert re.search(r"Applied; flows: [1-9]\d* kept and 0 ended", printed)
    wait_until(lambda: lab.run("birdc -s gateway.ctl show bfd sessions").count(" Up ") == 2)
    check_browsing(lab)

    # The process that parses packets has no privileges, and its helpers have few.
    assert "CapPrm:\t0000000000000000" in lab.run("cat /proc/$worker/status")
    assert "CapPrm:\t0000000000001000" in lab.run("cat /proc/$(pgrep flowshift-netns)/status")

    printed = lab.follow(PAGE.read_text().split("## Add a controller")[1])
    assert 'flowshift_worker_led{worker="gateway"} 1' in printed
    assert re.search(r"^203\.0\.113\.\d+:\d+$", printed, re.MULTILINE)
    assert '"upgraded"' in (lab.folder / "worker.log").read_text()
    assert (lab.folder / "flows.state").exists()
    assert not lab.run("ip netns list")


def test_a_route_that_is_withdrawn_or_whose_peer_dies_is_no_longer_used(lab):
    lab.follow_page()

    def is_refused():
        before = lab.status()["packets"]["dropped"].get("no_route", 0)
        lab.attempt(f"ping -c 1 -W 0.2 {SERVER}", "subscriber")
        return lab.status()["packets"]["dropped"].get("no_route", 0) > before

    lab.run("birdc -s provider.ctl disable default4")
    wait_until(is_refused)
    lab.run("birdc -s provider.ctl enable default4")
    wait_until(lambda: lab.works(FETCH, "subscriber"))
    # Only BFD can tell, since the session stays open and BGP waits for minutes.
    lab.run("pkill -STOP -f '^bird -c provider'")
    wait_until(is_refused)


def test_ecmp_spreads_flows_and_keeps_each_on_one_path(lab):
    lab.follow_page()
    lab.run(
        "ip link add twin link eth0 type macvlan mode bridge && ip link set twin up", "provider"
    )
    lab.run("ip address add 192.0.2.3/29 dev twin noprefixroute", "provider")
    lab.run("sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.rp_filter=0", "provider")
    lab.run("sysctl net.ipv4.conf.twin.rp_filter=0", "provider")
    lab.edit(
        "gateway.yaml",
        '"2001:db8::2/64"]',
        '"2001:db8::2/64"], routes: [{to: 198.51.100.0/24, via: [192.0.2.1, 192.0.2.3]}]',
    )
    lab.run("flowshift apply gateway.yaml")
    assert "nexthop via 192.0.2.3" in lab.run("ip -n gateway route")
    rules = (
        "add table netdev t;"
        "add set netdev t seen { typeof ether daddr . udp sport; flags dynamic; };"
        "add chain netdev t c { type filter hook ingress device eth0 priority 0; };"
        "add rule netdev t c udp dport 9 add @seen { ether daddr . udp sport } counter"
    )
    lab.run(f"nft '{rules}'", "provider")
    lab.python(SPRAY, "subscriber")
    wait_until(lambda: "packets 180 " in lab.run("nft list ruleset", "provider"))
    paths = re.findall(r"([\w:]{17}) \. (\d+)", lab.run("nft list ruleset", "provider"))
    assert len(paths) == len({port for _, port in paths}) == 60
    assert len({station for station, _ in paths}) == 2

    lab.edit("gateway.yaml", ", routes: [{to: 198.51.100.0/24, via: [192.0.2.1, 192.0.2.3]}]", "")
    lab.run("flowshift apply gateway.yaml")
    assert "198.51.100.0" not in lab.run("ip -n gateway route")

    lab.run("ip -n gateway route add 198.18.0.0/24 via 192.0.2.1")
    lab.edit("gateway.yaml", "192.0.2.2/29", "192.0.2.2/28")
    lab.run("flowshift apply gateway.yaml")
    assert "198.18.0.0/24 via" in lab.run("ip -n gateway route")


def test_the_worker_follows_routes_that_the_kernel_drops_without_a_word(lab):
    lab.follow_page()

    def routes():
        return lab.status()["routing"]["routes"]["ipv4"]

    before = 3  # Two subnets, and the default route.
    wait_until(lambda: routes() == before)
    lines = (f"route add 10.{n // 256}.{n % 256}.0/24 via 172.16.0.2\n" for n in range(20_000))
    (lab.folder / "batch").write_text("address add 172.16.0.1/24 dev inside\n" + "".join(lines))
    lab.run("ip -n gateway -batch batch")
    wait_until(lambda: routes() == before + 20_001)
    lab.run("ip -n gateway link set inside down && ip -n gateway link set inside up")
    wait_until(lambda: routes() == before + 1)
    lab.run(FETCH, "subscriber")


def test_keepalived_and_a_dhcp_relay_run_unchanged(lab):
    lab.follow_page()
    (lab.folder / "keepalived.conf").write_text(
        "vrrp_instance a {\n interface inside\n virtual_router_id 7\n version 3\n advert_int 0.1\n"
        " use_vmac\n virtual_ipaddress {\n 100.64.0.254/22\n }\n}\n"
    )
    lab.start("ip netns exec gateway keepalived -nlP -f keepalived.conf", "keepalived.log")
    lab.run("ip route replace default via 100.64.0.254", "subscriber")
    wait_until(lambda: lab.works(FETCH, "subscriber"))
    (router,) = json.loads(lab.run("ip -json neighbour show 100.64.0.254", "subscriber"))
    assert router["lladdr"] == "00:00:5e:00:01:07"

    dnsmasq = "dnsmasq -d -C /dev/null -p 0"
    lab.run("ip route add 100.64.0.1 via 192.0.2.2", "provider")
    pool = "--dhcp-range=100.64.1.1,100.64.1.1,255.255.252.0 --no-ping -l leases"
    lab.start(f"ip netns exec provider {dnsmasq} {pool}")
    lab.start(f"ip netns exec gateway {dnsmasq} --dhcp-relay=100.64.0.1,192.0.2.1")
    discover = """
import socket
client = socket.socket(type=socket.SOCK_DGRAM)
client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
client.bind(("", 68))
client.settimeout(0.5)
head = bytes.fromhex("01010600 00000007 00008000") + bytes(16) + bytes.fromhex("020000000007")
message = head.ljust(236, b"\\0") + bytes.fromhex("63825363 350101 ff")
for _ in range(60):
    client.sendto(message, ("255.255.255.255", 67))
    try:
        print(socket.inet_ntoa(client.recv(1500)[16:20]))
        break
    except TimeoutError:
        pass
"""
    assert lab.python(discover, "subscriber") == "100.64.1.1\n"
