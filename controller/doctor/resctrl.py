"""Whether a worker can have the monitoring group that `worker.cache_monitoring` asks for."""

from collections.abc import Iterator

from flowshift.controller.config.live import RESCTRL
from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.files import matching
from flowshift.controller.doctor.findings import Finding, ok, unavailable, warning
from flowshift.controller.doctor.host import Host

_FEATURES = f"{RESCTRL}/info/L3_MON/mon_features"
_CAP_DAC_OVERRIDE = 1


def monitoring(host: Host) -> Iterator[Finding]:
    is_wanted = host.worker.cache_monitoring
    if host.config and not is_wanted:
        return
    # The kernel makes the mount point only if the CPU has something for it to control.
    if not host.files.exists(RESCTRL):
        yield unavailable("this CPU or kernel has no resctrl, so cache occupancy cannot be read")
    elif not host.files.exists(f"{RESCTRL}/info"):
        if is_wanted:
            command = f"mount -t resctrl resctrl {RESCTRL}"
            yield warning(
                "resctrl is not mounted, so cache occupancy will not be reported",
                "mount it",
                command,
            )
        else:
            yield ok("resctrl is not mounted; only worker.cache_monitoring needs it")
    elif not _has_occupancy(host):
        yield unavailable("this CPU does not monitor cache occupancy")
    elif is_wanted and not _may_make_groups(host):
        seen = "this user cannot make a monitoring group, so cache occupancy will not be reported"
        yield warning(seen, "start the worker as root, or with CAP_DAC_OVERRIDE")
    else:
        yield ok("resctrl monitors cache occupancy")


def _has_occupancy(host: Host) -> bool:
    return host.files.exists(_FEATURES) and "llc_occupancy" in host.files.read(_FEATURES, _events)


def _events(text: str) -> list[str]:
    return [matching(r"(\w+)", line) for line in text.splitlines()]


def _may_make_groups(host: Host) -> bool:
    return bool(host.capabilities() >> _CAP_DAC_OVERRIDE & 1)


CHECKS = [HostCheck("cache.monitoring", monitoring)]
