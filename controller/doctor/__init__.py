"""Whether a machine suits the worker. Each topic is a module with a list of `CHECKS`."""

from flowshift.controller.doctor import (
    cache,
    cpus,
    ddio,
    hugepages,
    installation,
    iommu,
    kernel_ports,
    numa,
    pci,
    resctrl,
    reta,
    smartnic,
    tls,
)
from flowshift.controller.doctor.checks import Result
from flowshift.controller.doctor.host import Host

TOPICS = (
    installation,
    tls,
    hugepages,
    pci,
    kernel_ports,
    cpus,
    numa,
    cache,
    resctrl,
    ddio,
    iommu,
    reta,
    smartnic,
)


def examine(host: Host) -> list[Result]:
    return [result for topic in TOPICS for check in topic.CHECKS for result in check.run(host)]
