"""docs/deployment.md, followed in a guest with systemd and two NUMA nodes."""

import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.live.hosts import Hosts
from tests.live.numbered import Numbered, await_path
from tests.nics.guest import PATIENCE_S, SHELL, Guest, modules_folder
from tests.support.command import ROOT, wait_until

pytestmark = pytest.mark.nics

MANUAL = (ROOT / "docs/deployment.md").read_text()
STATUS = "flowshift status --worker unix:/run/flowshift/gateway/local"
# What an installer would have left: an address for management, and a way to log in.
HOST_FILES = {
    "etc/systemd/network/management.netdev": "[NetDev]\nName=management\nKind=dummy",
    "etc/systemd/network/management.network": (
        "[Match]\nName=management\n[Network]\nAddress=192.0.2.10/24"
    ),
    "etc/systemd/system/shell.service": (
        f"[Service]\nExecStart=sh -c '{SHELL}'\n[Install]\nWantedBy=multi-user.target"
    ),
    "etc/fstab": "/dev/vda / ext4 defaults 0 0",
}


def block_with(text):
    (block,) = (each for each in re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL) if text in each)
    return block


def make_disk(folder):
    """A minimal Debian, on which the manual's packages are installed while it has a network."""
    root, disk = folder / "root", folder / "disk"
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
    mirror = (ROOT / "build/nics/mirror").read_text().strip()
    (package,) = ROOT.glob("dist/flowshift_*.deb")
    installs = block_with("./flowshift_*.deb") + block_with("apt-get install librte-meta-allpmds")
    installs = installs.replace("apt-get install", "apt-get install -y --no-install-recommends")
    bootstrap = [
        *("mmdebstrap", "--quiet", "--variant=minbase", "--include=systemd-sysv,udev,kmod"),
        f"--customize-hook=copy-in {package} /",
        f"--customize-hook=chroot \"$1\" sh -ec '{installs}'",
    ]
    subprocess.run([*bootstrap, release, root, mirror], check=True, stdout=subprocess.DEVNULL)
    shutil.copytree(modules_folder(), root / "usr/lib/modules" / modules_folder().name)
    for name, text in HOST_FILES.items():
        (root / name).write_text(text + "\n")
    subprocess.run(["systemctl", "--root", root, "enable", "shell", "systemd-networkd"], check=True)
    subprocess.run(["mkfs.ext4", "-q", "-d", root, disk, "4G"], check=True)
    shutil.rmtree(root)
    return disk


def await_forwarding(guest, hosts):
    try:
        await_path(hosts, PATIENCE_S / 3)
    finally:
        print(guest.run("journalctl --no-pager -b -o cat -u flowshift-worker@gateway"))
    with ExitStack() as cleanup:
        numbered = Numbered(hosts, cleanup)
        numbered.exchange(10)
    assert {address for address, _ in numbered.sources} == {"203.0.113.1"}


def test_a_gateway_forwards_again_after_a_reboot_and_a_pulled_link():
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        guest = Guest(cleanup, Path(name), {"gateway": "igb"}, make_disk(Path(name)))
        wires = guest.wires["gateway"]
        hosts = Hosts(wires, cleanup)
        addresses = iter(wires.addresses)
        text = re.sub(r"0000:01:00\.\d", lambda _: next(addresses), block_with("# gateway.yaml"))
        guest.run(f"cd /root; cat > gateway.yaml <<'END'\n{text}END")
        guest.run(block_with("flowshift certificates"))
        steps = block_with("systemctl enable --now flowshift-worker@gateway").splitlines()
        for step in steps[1:]:
            if "not with the Debian package" not in step and "nor this" not in step:
                guest.run(step)
        await_forwarding(guest, hosts)
        pages = guest.run("cat /sys/devices/system/node/node*/hugepages/*-2048kB/nr_hugepages")
        assert [int(each) > 0 for each in pages.split()] == [False, True]

        guest.send("systemctl reboot")
        guest.await_boot()
        await_forwarding(guest, hosts)

        guest.set_link(wires.names[1], is_up=False)
        wait_until(lambda: "DOWN (it has no carrier)" in guest.run(STATUS))
        guest.set_link(wires.names[1], is_up=True)
        await_forwarding(guest, hosts)
        assert "DOWN" not in guest.run(STATUS)

        upgrade_in_place(guest)


def upgrade_in_place(guest):
    """A second worker, on kernel ports, goes through a reinstallation and a reload."""
    unit, show = "flowshift-worker@small", "systemctl show -P {} flowshift-worker@small".format
    ports = "[{name: a, type: tap, device: tap0, address: 10.9.0.1/24}]"
    text = f"ports: {ports}\nchains: [{{name: c, functions: [monitor]}}]\n"
    text += "worker: {cores: 1, max_flows: 1000, hold_size: 4096, address: '127.0.0.1:7471'}\n"
    guest.run(f"cat > /etc/flowshift/small.yaml <<'END'\n{text}END")
    guest.run(f"systemctl start {unit}")
    log = f"journalctl --no-pager -b -o cat -u {unit}"
    wait_until(lambda: '"started"' in guest.run(log), seconds=PATIENCE_S)
    first = guest.run(show("MainPID"))
    guest.run(f"systemctl reload {unit}")
    assert guest.run(show("MainPID")) == first

    guest.run(f"cd $(dirname $(readlink /proc/{int(first)}/exe))")
    guest.run("cp flowshift-worker new && mv new flowshift-worker; cd /")
    guest.run(f"systemctl reload {unit} || {{ {log}; false; }}")
    wait_until(lambda: guest.run(f"test -d /proc/{int(first)} || echo gone"), seconds=PATIENCE_S)
    print(guest.run(log))
    assert guest.run(show("MainPID")) not in (first, "0\n")
    assert guest.run(show("ActiveState,NRestarts")).split() == ["0", "active"]
    guest.run("flowshift status --worker 127.0.0.1:7471")
    guest.run(f"systemctl stop {unit}")
    assert guest.run(show("Result")) == "success\n"
