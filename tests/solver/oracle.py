"""The models restated from their definition, sharing no code with the solver."""

from itertools import product

SLACK = 1e-7


def core_loads(case, plan):
    working, offloading = [0.0] * plan["n_working"], [0.0] * plan["n_offloading"]
    for load, worker, ratio in zip(
        case["loads"], plan["shard_to_worker"], plan["ratios"], strict=True
    ):
        working[worker] += load * (1 - ratio)
        if (offloader := plan["worker_to_offloader"][worker]) is not None:
            offloading[offloader] += load * ratio
    return working, offloading


def faults(case, plan, min_fan_in):
    """The names of the rules that a plan breaks."""
    owners, links, ratios = plan["shard_to_worker"], plan["worker_to_offloader"], plan["ratios"]
    shape = plan["n_working"], plan["n_offloading"]
    if (
        set(owners) != set(range(shape[0]))
        or len(links) != shape[0]
        or not set(links) <= {None, *range(shape[1])}
    ):
        return {"numbering"}
    working, offloading = core_loads(case, plan)
    previous = case["previous"] if case["model"] == "short" else plan
    broken = {
        "cores": sum(shape) > case["cores"],
        "shape": shape != (previous["n_working"], previous["n_offloading"]),
        "ratio": any(not 0 <= r <= limit for r, limit in zip(ratios, case["r_max"], strict=True)),
        "link": any(r and links[w] is None for r, w in zip(ratios, owners, strict=True)),
        "fan-in": any(links.count(o) < min_fan_in for o in range(shape[1])),
        "working cap": max(working) > case["cap_working"] + SLACK,
        "offloading cap": max(offloading, default=0) > case["cap_offloading"] + SLACK,
    }
    return {rule for rule, is_broken in broken.items() if is_broken}


def moves(previous, owners, links):
    """`links` maps workers to offloaders, numbered as in `previous`."""
    old = dict(enumerate(previous["worker_to_offloader"]))
    moved = sum(a != b for a, b in zip(owners, previous["shard_to_worker"], strict=True))
    return moved + sum(o is not None and old.get(w) != o for w, o in links.items())


def brute_force(case, min_fan_in):
    """The least (cores, moves) over every placement, or None if none is feasible."""
    cores, previous = case["cores"], case.get("previous")
    short = case["model"] == "short"
    worker_names = range(previous["n_working"] if short else cores)
    offloader_names = range(previous["n_offloading"] if short else cores // 2)
    costs = []
    for owners in product(worker_names, repeat=len(case["loads"])):
        # With no moves to count, the workers' names do not matter, so one numbering is enough.
        if not previous and list(dict.fromkeys(owners)) != list(range(len(set(owners)))):
            continue
        excess = _excesses(case, owners)
        if excess is None or (short and len(excess) != len(worker_names)):
            continue
        for choice in product([None, *offloader_names], repeat=len(excess)):
            links = dict(zip(excess, choice, strict=True))
            used = set(choice) - {None}
            carried = {o: sum(excess[w] for w in links if links[w] == o) for o in {None, *used}}
            if (
                len(links) + len(used) <= cores
                and (not short or len(used) == len(offloader_names))
                and carried[None] <= SLACK
                and all(carried[o] <= case["cap_offloading"] + SLACK for o in used)
                and all(choice.count(o) >= min_fan_in for o in used)
            ):
                cost = moves(previous, owners, links) if previous else 0
                costs.append((len(links) + len(used), cost))
    return min(costs, default=None)


def _excesses(case, owners):
    """Each worker's load above its cap, or None if one cannot shed that much."""
    excess = {}
    for worker in set(owners):
        shards = [shard for shard, owner in enumerate(owners) if owner == worker]
        excess[worker] = max(sum(case["loads"][s] for s in shards) - case["cap_working"], 0)
        if excess[worker] > sum(case["loads"][s] * case["r_max"][s] for s in shards) + SLACK:
            return None
    return excess


def balance_objective(case, owners):
    totals = [0.0] * case["cores"]
    for load, owner in zip(case["loads"], owners, strict=True):
        totals[owner] += load
    mean = sum(totals) / len(totals)
    moved = sum(a != b for a, b in zip(owners, case["owners"], strict=True))
    return sum((total - mean) ** 2 for total in totals) + case["move_cost"] * moved


def balance_faults(case, answer):
    """The names of the promises that a balance answer breaks."""
    owners = answer["owners"]
    if len(owners) != len(case["loads"]) or not set(owners) <= set(range(case["cores"])):
        return {"numbering"}
    objective = balance_objective(case, owners)
    broken = {
        "moves": answer["moves"]
        != sum(a != b for a, b in zip(owners, case["owners"], strict=True)),
        "objective": abs(answer["objective"] - objective) > SLACK,
        "worse": objective > balance_objective(case, case["owners"]) + SLACK,
    }
    return {rule for rule, is_broken in broken.items() if is_broken}


def balance_brute_force(case):
    placements = product(range(case["cores"]), repeat=len(case["loads"]))
    return min(balance_objective(case, owners) for owners in placements)
