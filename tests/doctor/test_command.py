import json

import pytest

from flowshift.controller.doctor.installation import try_program

CHAINS = "chains: [{name: all, functions: [monitor]}]\n"


@pytest.mark.new_process
def test_the_host_in_general_has_no_problem(flowshift):
    report = json.loads(flowshift.run("doctor", "--json").stdout)
    assert (report["version"], report["file"]) == (1, None)
    for finding in report["findings"]:
        assert list(finding) == ["check", "port", "status", "seen", "fix", "command"]
        assert finding["status"] in ("ok", "warning", "unavailable")


def test_a_problem_is_shown_with_its_fix_and_exits_1(flowshift):
    flowshift.write("a.yaml", CHAINS + "ports: [{name: wire, type: af_packet, device: absent9}]")
    output = flowshift.run("doctor", "a.yaml", status=1).stdout
    assert "port wire: there is no interface absent9" in output
    assert "run: ip link\n" in output
    assert "\n1 problem, " in output


def test_an_invalid_configuration_is_refused(flowshift):
    flowshift.write("a.yaml", CHAINS + "worker: {cores: 0}")
    assert "cores" in flowshift.refuse("doctor", "a.yaml")


def test_a_missing_worker_is_a_finding_even_with_a_configuration(flowshift):
    flowshift.environment["FLOWSHIFT_BIN"] = str(flowshift.folder)
    flowshift.write("a.yaml", CHAINS)
    findings = json.loads(flowshift.run("doctor", "a.yaml", "--json", status=1).stdout)["findings"]
    assert [each["status"] for each in findings[:3]] == ["unavailable", "problem", "warning"]
    assert findings[1]["command"] == "make build"


@pytest.mark.parametrize(
    ("content", "seen"),
    [("#!/bin/sh\necho no librte_eal.so >&2; exit 127", "librte_eal.so"), ("junk", "format")],
)
def test_a_worker_that_does_not_start(tmp_path, monkeypatch, content, seen):
    monkeypatch.setenv("FLOWSHIFT_BIN", str(tmp_path))
    (tmp_path / "flowshift-worker").write_text(content)
    (tmp_path / "flowshift-worker").chmod(0o755)
    finding = try_program("flowshift-worker")
    assert finding.status == "problem"
    assert seen in finding.seen


def test_bess_without_its_daemon_and_plugin(machine, monkeypatch):
    monkeypatch.setenv("BESS_ROOT", str(machine.root))
    monkeypatch.setenv("FLOWSHIFT_BESS_PLUGIN", str(machine.root / "absent.so"))
    machine.configure(host="bess")
    assert machine.statuses("installation.bess") == ["problem", "problem"]
