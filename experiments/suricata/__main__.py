"""`python -m flowshift.experiments.suricata`"""

import argparse
import re
import tempfile
from pathlib import Path

from flowshift.experiments.suricata.engines import Job, Result, run_flowshift, run_suricata
from flowshift.experiments.suricata.traffic import write_traffic

_CHURN = ("--cores", "2", "--policy", "churn")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m flowshift.experiments.suricata")
    add = parser.add_argument
    add("rules", type=Path, help="one file, with each rule on one line")
    add("captures", type=Path, nargs="*")
    add("--suricata", type=Path, default="suricata", help="its program")
    add("--settings", type=Path, default="/etc/suricata/suricata.yaml", help="its stock file")
    add("--sample", type=int, default=0, help="also make traffic for this many of the rules")
    add("--seed", type=int, default=1)
    add("--any-net", action="store_true", help="set HOME_NET and EXTERNAL_NET to `any`")
    add("--list", action="store_true", help="name each pair that only one engine has")
    return parser.parse_args()


def _print(theirs: Result, ours: Result, churned: Result, lists_pairs: bool) -> None:
    both = theirs.pairs & ours.pairs
    print(f"  pairs of rule and flow in both: {len(both)}, of {len({p[0] for p in both})} rules")
    for name, own, other in ("suricata", theirs, ours), ("flowshift", ours, theirs):
        share = len(both) / max(len(own.pairs), 1)
        print(
            f"  {name}: {own.alerts} alerts, {len(own.pairs)} pairs, {share:.2%} of them in both, "
            f"{own.cpu_s:.2f} s of CPU"
        )
        for sid, protocol, ends in sorted(own.pairs - other.pairs) if lists_pairs else ():
            print(f"    only here: {sid} {protocol} {' and '.join(ends)}")
    differing = churned.pairs ^ ours.pairs
    print(f"  under churn: {churned.alerts} alerts, {len(differing)} pairs differ")
    if differing:
        print("    of the rules", *sorted({sid for sid, _, _ in differing}))
    print(f"  our CPU time over Suricata's: {ours.cpu_s / theirs.cpu_s:.2f}")


def main() -> None:
    options = _parse()
    variables = dict.fromkeys(("HOME_NET", "EXTERNAL_NET"), "any") if options.any_net else {}
    with tempfile.TemporaryDirectory() as name:
        job = Job(options.rules.absolute(), variables, Path(name))
        captures = list(options.captures)
        if options.sample:
            lines = re.findall(r"^(?:alert|drop) .*", job.rules.read_text("latin-1"), re.MULTILINE)
            captures.append(job.folder / "made-to-match.pcap")
            write_traffic(captures[-1], lines, options.sample, options.seed)
        for capture in captures:
            print(f"{capture.name} (measured)", flush=True)
            theirs = run_suricata(job, capture, options.suricata, options.settings)
            ours = run_flowshift(job, capture)
            _print(theirs, ours, run_flowshift(job, capture, _CHURN), options.list)


if __name__ == "__main__":
    main()
