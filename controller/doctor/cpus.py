"""The CPUs that the worker would run on."""

from collections.abc import Iterator

from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.files import cpu_list, cpu_set, matching
from flowshift.controller.doctor.findings import Finding, ok, unavailable, warning
from flowshift.controller.doctor.host import CPUS, Host
from flowshift.controller.messages import counted


def start_on(cpus: set[int]) -> str:
    return f"start the worker under `taskset -c {cpu_list(cpus)}`"


def enough(host: Host) -> Iterator[Finding]:
    usable, cores = host.usable_cpus(), host.worker.cores
    seen = f"{counted(len(usable), 'usable CPU')} ({cpu_list(usable)}) for {counted(cores, 'core')}"
    seen += "" if host.config else ", the default"
    # As must_share_cpus in workers/sched/poller.h.
    if len(usable) > cores:
        yield ok(seen)
        return
    fix = f"give the worker {cores + 1} CPUs"
    fix += f", or set worker.cores to {len(usable) - 1}" if len(usable) > 1 else ""
    yield warning(f"{seen}; the control thread needs one too, so threads will take turns", fix)


def isolation(host: Host) -> Iterator[Finding]:
    isolated, cpus = host.files.read(f"{CPUS}/isolated", cpu_set), host.worker_cpus()
    if host.in_bess:
        yield _pinned(host, "isolcpus", isolated, "other tasks may run there")
    elif cpus & isolated and len(cpus) > 1:
        others = host.files.read(f"{CPUS}/online", cpu_set) - isolated
        yield warning(
            f"isolcpus covers CPUs {cpu_list(cpus & isolated)}; the kernel does not balance "
            "threads over those, and the stand-alone worker does not pin its cores, so they may "
            "share one CPU",
            f"{start_on(cpus - isolated or others)}, or reserve CPUs with a cpuset instead",
        )
    else:
        state = f"covers CPUs {cpu_list(isolated)}" if isolated else "is not set"
        yield ok(f"isolcpus {state}; the stand-alone worker leaves its threads to the scheduler")


def tick(host: Host) -> Iterator[Finding]:
    file = f"{CPUS}/nohz_full"
    if not host.files.exists(file):
        yield unavailable("this kernel is built without nohz_full")
        return
    tickless = host.files.read(file, cpu_set)
    state = f"nohz_full covers CPUs {cpu_list(tickless)}" if tickless else "nohz_full is not set"
    if host.in_bess:
        yield _pinned(host, "nohz_full", tickless, "the timer interrupts them")
    elif tickless and host.ports("af_packet", "tap") and host.worker.cores > 1:
        yield warning(
            f"{state}, so the kernel refuses membarrier, and a RETA write keeps packets in order "
            "only by a fixed wait of 10 ms",
            "boot without nohz_full",
        )
    else:
        yield ok(state)


def governor(host: Host) -> Iterator[Finding]:
    files = {cpu: f"{CPUS}/cpu{cpu}/cpufreq/scaling_governor" for cpu in host.worker_cpus()}
    governors = {
        cpu: host.files.read(file, lambda text: matching(r"(\w+)", text))
        for cpu, file in files.items()
        if host.files.exists(file)
    }
    if not governors:
        yield unavailable(
            "the kernel does not set the CPUs' frequency, as in most virtual machines"
        )
    elif slow := {cpu: name for cpu, name in governors.items() if name != "performance"}:
        names = " or ".join(sorted(set(slow.values())))
        yield warning(
            f"CPUs {cpu_list(slow)} have the {names} governor, so a core that wakes starts slowly",
            "use the performance governor",
            f"cpupower -c {cpu_list(slow)} frequency-set -g performance",
        )
    else:
        yield ok(f"CPUs {cpu_list(governors)} have the performance governor")


def siblings(host: Host) -> Iterator[Finding]:
    usable, cpus = host.usable_cpus(), host.worker_cpus()
    threads = {
        cpu: host.files.read(f"{CPUS}/cpu{cpu}/topology/thread_siblings_list", cpu_set) | {cpu}
        for cpu in usable
    }
    shared = {cpu for cpu in cpus if len(threads[cpu] & cpus) > 1}
    if not shared or host.worker.cores == 1:
        yield ok(
            "no two of the worker's cores can run on SMT siblings (hyper-threads of one CPU core)"
        )
        return
    apart = {min(each & usable) for each in threads.values()}
    fix = start_on(apart)
    if len(apart) <= host.worker.cores:
        fix = f"give the worker {host.worker.cores + 1} physical CPU cores, or lower worker.cores"
    yield warning(f"CPUs {cpu_list(shared)} are SMT siblings, which slow each other down", fix)


def _pinned(host: Host, parameter: str, covered: set[int], harm: str) -> Finding:
    cpus = host.worker_cpus()
    seen = f"BESS pins its cores to CPUs {cpu_list(cpus)}"
    if cpus <= covered:
        return ok(f"{seen}, which {parameter} covers")
    online = host.files.read(f"{CPUS}/online", cpu_set)
    # The first CPU keeps the kernel's own work.
    choice = covered
    if len(choice) < len(cpus):
        choice = cpus if min(online) not in cpus else set(sorted(online)[1:][-len(cpus) :])
    if len(choice) < len(cpus):
        fix = "lower worker.cores, to leave a CPU for the system"
    elif choice == covered:
        fix = start_on(choice)
    else:
        fix = f"boot with {parameter}={cpu_list(choice)}, and {start_on(choice)}"
    return warning(f"{seen}; {parameter} leaves out {cpu_list(cpus - covered)}, so {harm}", fix)


CHECKS = [
    HostCheck("cpus.count", enough),
    HostCheck("cpus.isolation", isolation),
    HostCheck("cpus.tick", tick),
    HostCheck("cpus.governor", governor),
    HostCheck("cpus.siblings", siblings),
]
