"""Chooses offload ratios for a feasible layout, changing as few as it can."""

from collections.abc import Sequence

from flowshift.solver.problem import TOLERANCE, Instance


def choose_ratios(
    instance: Instance,
    owners: Sequence[int],
    links: Sequence[int | None],
    caps: Sequence[tuple[float, float]],
) -> tuple[float, ...]:
    """Starts from the previous ratios, and changes first the shards that can make most room.

    `caps` holds, for each offloader, its workers' cap and its own.
    """
    loads, r_max = instance.loads, instance.r_max
    wanted = instance.previous.ratios if instance.previous else (0.0,) * instance.shards
    ratios = [
        0.0 if links[owner] is None else min(ratio, limit)
        for owner, ratio, limit in zip(owners, wanted, r_max, strict=True)
    ]
    owned: list[list[int]] = [[] for _ in links]
    room = [0.0 if link is None else caps[link][0] for link in links]
    for shard, owner in enumerate(owners):
        room[owner] -= loads[shard] * (1 - ratios[shard])
        if loads[shard] > 0:
            owned[owner].append(shard)

    def sheddable(shard: int) -> float:
        return loads[shard] * (r_max[shard] - ratios[shard])

    def returnable(shard: int) -> float:
        return min(loads[shard] * ratios[shard], room[owners[shard]])

    def shed(shard: int, load: float) -> None:
        ratios[shard] = min(max(ratios[shard] + load / loads[shard], 0.0), r_max[shard])
        room[owners[shard]] += load

    for offloader, (_, cap) in enumerate(caps):
        workers = [worker for worker, link in enumerate(links) if link == offloader]
        for worker in workers:
            for shard in sorted(owned[worker], key=sheddable, reverse=True):
                if room[worker] >= -TOLERANCE:
                    break
                shed(shard, min(sheddable(shard), -room[worker]))

        # Previous ratios may shed more than is needed, and more than the offloader can take.
        shards = [shard for worker in workers for shard in owned[worker]]
        excess = sum(loads[shard] * ratios[shard] for shard in shards) - cap
        while excess > TOLERANCE:
            shard = max(shards, key=returnable)
            load = min(returnable(shard), excess)
            if load <= 0:
                break
            shed(shard, -load)
            shards.remove(shard)
            excess = excess - load if shards else 0
    return tuple(ratios)
