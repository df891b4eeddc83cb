"""A QEMU guest with emulated NICs behind an IOMMU. Each NIC's wire ends in a network namespace."""

import lzma
import shutil
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.live.network import Namespace
from tests.support.command import ROOT, wait_until

FILES = ROOT / "build/nics/guest"
# Emulation is some twenty times slower than the host.
PATIENCE_S = 900
_EARLY_MODULES = ("virtio_pci", "virtio_blk", "9p", "9pnet_virtio", "overlay", "ext4")
_VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"

#: The host's files, read-only, under a layer in memory. A shell listens on the second serial port.
ON_HOST_FILES = """
mkdir /lower /upper
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /lower
mount -t tmpfs tmpfs /upper
mkdir /upper/files /upper/work
mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work overlay /root
mkdir -p /root/shared /root/usr/lib/modules
mount -t 9p -o trans=virtio,version=9p2000.L shared /root/shared
mount --bind /root{modules} /root/usr/lib/modules
for each in proc sys dev; do mount --move /$each /root/$each; done
mkdir -p /root/dev/hugepages /root/dev/shm
mount -t hugetlbfs nodev /root/dev/hugepages
exec switch_root /root /bin/sh -c 'ip link set lo up; {shell}'
"""
ON_DISK = """
until mount /dev/vda /root; do sleep 1; done
exec switch_root /root /sbin/init
"""
SHELL = "stty -F /dev/ttyS1 raw -echo clocal; exec <>/dev/ttyS1 >&0 2>&0; echo ready; cat | sh"


@dataclass(frozen=True)
class Model:
    device: str
    queues: int = 1


MODELS = {
    "igb": Model("igb"),
    "e1000e": Model("e1000e"),
    "vmxnet3": Model("vmxnet3"),
    "virtio": Model(_VIRTIO),
    "virtio-queues": Model(f"{_VIRTIO},mq=on,vectors=10", queues=4),
    "virtio-rss": Model(f"{_VIRTIO},mq=on,vectors=10,rss=on,hash=on", queues=4),
}


@dataclass(frozen=True)
class Wires:
    """Two NICs, and the namespaces at their other ends."""

    names: tuple[str, str]
    addresses: tuple[str, str]
    client: Namespace
    server: Namespace


def modules_folder():
    (folder,) = (FILES / "usr/lib/modules").iterdir()
    return folder


class Guest:
    """Its NICs are on the second of two NUMA nodes. `pairs` names a model for each two."""

    _FIRST_BUS = 0x80

    def __init__(self, cleanup: ExitStack, folder: Path, pairs: dict[str, str], disk=None):
        self.folder, self.wires = folder, {}
        self._cleanup = cleanup
        options = [*self._machine(), *self._boot(disk)]
        options += ["-device", f"pxb-pcie,id=nics,bus_nr={self._FIRST_BUS},numa_node=1"]
        for name, model in pairs.items():
            options += self._add_pair(name, MODELS[model])
        # QEMU makes its taps here, so the host's own namespace never has them.
        home = self._namespace()
        with home.entered():
            qemu = cleanup.enter_context(subprocess.Popen(options, stdin=subprocess.DEVNULL))
        cleanup.callback(qemu.kill)
        self._shell, self._monitor = (self._connect(qemu, name) for name in ("shell", "monitor"))
        self.await_boot()
        for wires in self.wires.values():
            for tap, end in zip(wires.names, (wires.client, wires.server), strict=True):
                home.run(f"ip link set {tap} netns {end.path}")
                end.run(f"ip link set {tap} name eth0", "ip link set eth0 up")

    def await_boot(self):
        assert any(line == "ready\n" for line in self._shell), self._console()

    def send(self, command):
        print(command, file=self._shell, flush=True)

    def run(self, command, check=True):
        """What a shell command prints."""
        self.send(f"{{ {command}\n}} </dev/null; printf '\\nstatus: %s\\n' $?")
        lines = []
        for line in self._shell:
            if line.startswith("status: "):
                output = "".join(lines)[:-1]
                assert not check or line == "status: 0\n", f"{command}\n{output}"
                return output
            lines.append(line)
        raise AssertionError(self._console())

    def set_link(self, nic, is_up):
        print(f"set_link {nic} {'on' if is_up else 'off'}", file=self._monitor, flush=True)

    def _console(self):
        return (self.folder / "console").read_text(errors="replace")[-4000:]

    def _namespace(self):
        space = Namespace()
        self._cleanup.callback(space.close)
        return space

    def _connect(self, qemu, name):
        line = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        wait_until(lambda: qemu.poll() or line.connect_ex(str(self.folder / name)) == 0)
        line.settimeout(PATIENCE_S)
        return self._cleanup.enter_context(line.makefile("rw", errors="replace"))

    def _machine(self):
        return f"""qemu-system-x86_64 -nodefaults -display none -M q35,kernel-irqchip=split
            -accel tcg,thread=multi -cpu max -smp 4,sockets=2 -m 6G
            -object memory-backend-ram,id=near,size=2G -numa node,cpus=0-1,memdev=near
            -object memory-backend-ram,id=far,size=4G -numa node,cpus=2-3,memdev=far
            -device intel-iommu,intremap=on,caching-mode=on
            -serial file:{self.folder}/console -serial unix:{self.folder}/shell,server=on
            -monitor unix:{self.folder}/monitor,server=on,wait=off""".split()

    def _boot(self, disk):
        if disk:
            start = ON_DISK
            storage = f"""-drive id=disk,file={disk},format=raw,if=none,cache=unsafe
                -device virtio-blk-pci,drive=disk""".split()
        else:
            start = ON_HOST_FILES.format(modules=modules_folder().parent, shell=SHELL)
            storage = f"""
                -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
                -virtfs local,path={self.folder},mount_tag=shared,security_model=none""".split()
        kernel = "console=ttyS0 quiet intel_iommu=on iommu=pt mitigations=off ipv6.disable_ipv6=1"
        return [
            *("-kernel", modules_folder() / "vmlinuz", "-append", kernel),
            *("-initrd", _make_initramfs(self.folder, start)),
            *storage,
        ]

    def _add_pair(self, name, model):
        numbers = [2 * len(self.wires) + side for side in (1, 2)]
        self.wires[name] = Wires(
            names=tuple(f"nic{number}" for number in numbers),
            addresses=tuple(f"0000:{self._FIRST_BUS + number:02x}:00.0" for number in numbers),
            client=self._namespace(),
            server=self._namespace(),
        )
        for number in numbers:
            yield from f"""
                -device pcie-root-port,id=slot{number},bus=nics,chassis={number},io-reserve=0
                -netdev tap,id=nic{number},ifname=nic{number},script=no,queues={model.queues}
                -device {model.device},bus=slot{number},netdev=nic{number},romfile=
                """.replace(",queues=1", "").split()


def _make_initramfs(folder, start):
    tree = folder / "initramfs"
    for name in ("bin", "dev", "proc", "root", "sys"):
        (tree / name).mkdir(parents=True)
    busybox = shutil.copy(FILES / "usr/bin/busybox", tree / "bin")
    listing = f"modprobe -d {FILES}/usr -S {modules_folder().name} --show-depends --all"
    lines = subprocess.check_output([*listing.split(), *_EARLY_MODULES], text=True).splitlines()
    script = [
        "#!/bin/busybox sh",
        "/bin/busybox --install -s /bin",
        "mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev",
    ]
    for path in dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")):
        (tree / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
        script.append(f"insmod /{path.stem}")
    (tree / "init").write_text("\n".join(script) + start)
    (tree / "init").chmod(0o755)
    packing = f"find . | {busybox} cpio -o -H newc > ../initramfs.cpio"
    subprocess.run(packing, shell=True, cwd=tree, check=True, stderr=subprocess.DEVNULL)
    return folder / "initramfs.cpio"
