"""The DPDK back end, on virtual devices that stand in for a NIC and reach no network."""

from scapy.layers.l2 import ARP, Ether

from tests.live.running import Run, config
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import drops, wait_until
from tests.support.traffic import assorted

CHURN = ("--cores", 2, "--policy", "churn")


def test_reta_writes_reach_the_devices(flowshift):
    """net_null stores a table and reports it back, but steers nothing by it."""
    ports = (f"type: vdev, device: 'net_null{index},no-rx={index}'" for index in (0, 1))
    run = Run(flowshift, flowshift.write("c.yaml", config(*ports)), *CHURN)
    wait_until(lambda: run.telemetry().totals.steering.reta_writes >= 10)
    result, report = run.stop()
    assert report["steering"]["reta_failures"] == 0
    assert report["packets"]["out"] > 0
    assert "RETA" not in result.stderr


def test_a_device_without_a_reta_says_so_and_still_moves_shards(flowshift):
    packets = assorted(2000)
    write_pcap(flowshift.folder / "in.pcap", packets)
    port = "type: vdev, device: 'net_pcap0,rx_pcap=in.pcap,tx_pcap=0.pcap,tx_pcap=1.pcap'"
    run = Run(flowshift, flowshift.write("c.yaml", config(port)), *CHURN)
    wait_until(lambda: run.telemetry().totals.packets_in == len(packets))
    wait_until(lambda: run.telemetry().totals.moves.shard > 0)
    result, report = run.stop()

    (line,) = (line for line in result.stderr.splitlines() if "RETA" in line)
    assert "net_pcap cannot steer packets to queues; without a RETA, one core receives" in line
    assert f"{report['moves']['shard']:,} shard" in result.stdout
    out = [packet for name in "01" for packet in read_capture(flowshift.folder / f"{name}.pcap")]
    assert sorted(out) == sorted(packets)


def test_a_run_on_one_core_ends_after_its_duration(flowshift):
    file = flowshift.write("c.yaml", config("type: vdev, device: net_null0"))
    options = ("--cores", 1, "--policy", "rss", "--duration", "50ms", "--json", "report.json")
    assert not flowshift.run("run", file, *options).stderr
    assert flowshift.report()["complete"]
    assert not flowshift.workers()


def test_a_routed_device_answers_arp(flowshift):
    asker = "02:00:00:00:00:07"
    question = ARP(hwsrc=asker, psrc="10.0.0.7", pdst="10.0.0.1")
    frame = Ether(src=asker, dst="ff:ff:ff:ff:ff:ff") / question
    write_pcap(flowshift.folder / "in.pcap", [whole(bytes(frame))])
    port = "type: vdev, device: 'net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap', address: 10.0.0.1/24"
    run = Run(flowshift, flowshift.write("c.yaml", config(port)), "--cores", 1, "--policy", "rss")
    wait_until(lambda: run.telemetry().totals.local["arp"] == 1)
    assert not drops(run.stop()[1])
    sent = [Ether(packet[0]) for packet in read_capture(flowshift.folder / "out.pcap")]
    (answer,) = (each for each in sent if each.pdst != "10.0.0.1")  # The rest announce the address.
    assert (answer.dst, answer.op, answer.psrc, answer.hwsrc) == (asker, 2, "10.0.0.1", answer.src)
