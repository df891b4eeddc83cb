"""The part of a configuration that policies read."""

from flowshift.controller.config import schema
from flowshift.controller.config.scheduling import layout_of, planned_cores
from flowshift.controller.config.schema import Config
from flowshift.controller.policies.base import PolicySettings, Slo


def policy_settings(config: Config, seed: int) -> PolicySettings:
    control, cores, layout = config.control, planned_cores(config), layout_of(config)
    # The load is unknown at first, and too few cores would lose packets.
    initial_cores = cores if layout.is_pool else control.initial_cores or cores
    return PolicySettings(
        cores=cores,
        shards=config.worker.shards,
        initial_cores=min(initial_cores, cores),
        min_cores=min(control.min_cores, cores),
        reflex=control.reflex,
        long_ns=control.long_ns,
        short_ns=control.short_ns,
        priority_slo=_policy_slo(config.classes.priority.slo),
        regular_slo=_policy_slo(config.classes.regular.slo),
        chain_slos={
            (chain.name, priority): slo
            for chain in config.chains
            for priority, traffic in (
                (True, chain.classes.priority),
                (False, chain.classes.regular),
            )
            if (slo := _policy_slo(traffic.slo))
        },
        reframing_ns=config.worker.reframer.timeout_ns if config.worker.reframer else 0,
        layout=layout,
        in_core_priority=control.in_core_priority,
        max_utilisation=control.max_utilisation,
        min_fan_in=control.min_fan_in,
        solver=control.solver,
        seed=seed,
    )


def _policy_slo(slo: schema.Slo | None) -> Slo | None:
    return Slo(slo.latency_ns, slo.percentile) if slo else None
