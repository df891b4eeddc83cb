"""Two gateways under keepalived, with the files of docs/high-availability.md.

client -- (bridge lan) -- a and b -- (bridge wan) -- server, and a cable from a to b
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.manual.examples import blocks
from tests.support.command import ROOT, wait_until

ADDRESSES = {"a": "192.168.9.1", "b": "192.168.9.2"}

NETWORK = """
for bridge in lan wan; do ip link add $bridge up type bridge; done
for host in client server a b; do ip netns add $host; ip -n $host link set lo up; done
plug() {
  ip link add $1-$2 up master $3 type veth peer name $2 netns $1
  ip -n $1 link set $2 up
}
plug client eth0 lan; plug server eth0 wan
for host in a b; do plug $host eth1 lan; plug $host eth2 wan; done
ip -n a link add cable type veth peer name cable netns b
ip -n a address add 192.168.9.1/24 dev cable; ip -n a link set cable up
ip -n b address add 192.168.9.2/24 dev cable; ip -n b link set cable up
ip -n client address add 10.0.0.100/24 dev eth0; ip -n client route add default via 10.0.0.1
ip -n server address add 203.0.113.254/24 dev eth0
ip -n server route add 198.51.100.0/28 via 203.0.113.1
"""


class Pair:
    def __init__(self, lab):
        self.lab = lab
        lab.run("set -e" + NETWORK)
        shutil.copy(ROOT / "configs/example.rules", lab.folder)
        for language, text in blocks((ROOT / "docs/high-availability.md").read_text()):
            if language == "sh":
                lab.run("set -e\n" + text)
            elif named := re.match(r"# (\w+)(\.\w+)\n", text):
                (lab.folder / f"a{named[2]}").write_text(text.replace("e: gateway", "e: of-a"))
                (lab.folder / f"b{named[2]}").write_text(self._for_b(text))

    @staticmethod
    def _for_b(text):
        swapped = re.sub(r"9\.([12])\b", lambda end: f"9.{3 - int(end[1])}", text)
        return (
            swapped.replace(".2/24", ".3/24").replace("200", "100").replace("e: gateway", "e: of-b")
        )

    def events(self, host, event):
        return (self.lab.folder / f"{host}.log").read_text().count(f'"event": "{event}"')

    def start(self, host, awaited):
        (self.lab.folder / f"{host}.log").write_text("")
        self.lab.start(
            f"nsenter --net=/run/netns/{host} flowshift worker {host}.yaml", f"{host}.log", "worker"
        )
        wait_until(lambda: self.events(host, awaited) or not self.lab.works("kill -0 $worker"))
        assert self.events(host, awaited), (self.lab.folder / f"{host}.log").read_text()
        files = f"-f {host}.conf -p {host}.pid -r {host}-vrrp.pid"
        self.lab.start(f"ip netns exec of-{host} keepalived -nlP {files}", f"{host}-vrrp.log")

    def kill_latest(self, host):
        self.lab.run(f"kill -9 $worker $(cat {host}.pid {host}-vrrp.pid); rm {host}*.pid")

    def await_active(self, host):
        def has_addresses(each):
            said = self.lab.attempt(f"ip -n of-{each} address")[1]
            return "10.0.0.1/" in said and "203.0.113.1/" in said

        wait_until(lambda: [each for each in ADDRESSES if has_addresses(each)] == [host])

    def peer_of(self, host):
        command = f"flowshift status --json --config {host}.yaml --tls pki/operator"
        return json.loads(self.lab.run(command, host))["peer"]


@pytest.mark.parametrize(
    ("rounds", "downloads"), [(2, 100), pytest.param(50, 1000, marks=pytest.mark.long)]
)
def test_downloads_outlast_crashes_and_a_cut_cable(lab, rounds, downloads):
    pair = Pair(lab)
    program = f"python {Path(__file__).with_name('downloads.py')}"
    pair.start("b", "peer_down")
    pair.start("a", "peer_up")
    pair.await_active("a")
    lab.start(f"ip netns exec server {program} serve", "server.log")
    wait_until((lab.folder / "serving").exists)

    # The connections begin while the standby hears nothing.
    lab.run("ip -n a link set cable down")
    lab.start(f"ip netns exec client {program} fetch {downloads}", "result")
    wait_until((lab.folder / "fetching").exists)
    wait_until(lambda: not pair.peer_of("b")["up"])
    assert pair.peer_of("b")["flows"] == 0
    lab.run("ip -n a link set cable up")
    wait_until(lambda: pair.peer_of("b")["flows"] > downloads)

    for _ in range(rounds):
        ups = pair.events("b", "peer_up")
        pair.kill_latest("a")
        pair.await_active("b")
        pair.start("a", "peer_up")
        wait_until(lambda ups=ups: pair.events("b", "peer_up") > ups)
        pair.await_active("a")
    assert pair.peer_of("b")["refused_flows"] == 0

    (lab.folder / "stop").touch()
    result = json.loads(wait_until((lab.folder / "result").read_text))
    print(result)
    assert result["intact"] == downloads
