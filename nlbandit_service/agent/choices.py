"""A policy's choice among the allowed arms, with the chance that it had of each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nlbandit.errors import BanditError
from nlbandit.protocols import Belief, Floats, Mask
from nlbandit.support.inputs import as_list, as_rewards, known_arms
from nlbandit_service.store.database import Entry
from nlbandit_service.store.ids import same_length
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log

TRIAL = 20  # rewards, after which a new arm's discount has halved

Allowed = Iterable[str] | Iterable[Iterable[str] | None] | None
Costs = Mapping[str, float] | None


def allowed_per_text(allowed: Allowed, texts: Sequence[str], arms: Collection[str]) -> list[Any]:
    """`allowed` is one list of arms for all texts, or a list for each. None means every arm."""
    if allowed is None:
        return [None] * len(texts)
    is_table = isinstance(allowed, np.ndarray) and allowed.ndim == 2
    given = list(allowed) if is_table else as_list(allowed, ordered=False)
    is_list = [_is_list(item, arms) for item in given]
    if not any(is_list):
        return [given] * len(texts)
    if not all(listed or item is None for listed, item in zip(is_list, given, strict=True)):
        raise BanditError("`allowed` mixes arms with lists. Give one list, or a list per text.")
    same_length(**{"texts": texts, "lists of allowed arms": given})
    return [None if offer is None else as_list(offer, ordered=False) for offer in given]


def mask_of(allowed: Iterable[str] | None, arms: Collection[str]) -> Mask:
    if allowed is None:
        return np.ones(len(arms), dtype=bool)
    names = set(known_arms(allowed, arms, ordered=False))
    if not names:
        raise BanditError("`allowed` is empty, so there is no arm to pick.")
    return np.array([arm in names for arm in arms])


def as_number(value: Any, name: str) -> float:
    """A number in the rewards' unit."""
    try:
        (number,) = as_rewards([value])
    except BanditError:
        raise BanditError(f"{name} must be a finite number, not {value!r:.40}.") from None
    return number


def prices_of(costs: Costs, log: Log) -> Floats:
    """Each arm's cost. One that `costs` leaves out is free, and a removed arm's is ignored."""
    if not (costs is None or hasattr(costs, "items")):
        raise BanditError(f"costs must be a dict of arm: price, not {costs!r:.40}.")
    prices = dict.fromkeys(log.every_arm(), 0.0)
    for name, cost in () if costs is None else costs.items():
        (arm,) = known_arms([name], prices)
        prices[arm] = as_number(cost, f"The cost of {arm!r}")
    return np.array([prices[arm] for arm in log.state["arms"]])


def charged(parts: LiveParts, log: Log, prices: Floats) -> Floats:
    """The prices that a choice goes by. An arm that has hardly been tried gets a discount.

    A head explores by how much the rewards vary, which may be far less than a price. Without the
    discount it would never learn that a dear arm is worth its price.
    """
    if not (np.ptp(prices) and parts.policy.needs_sd):
        return prices
    # No arm is worth a price above the largest reward, so such a price still keeps it out.
    largest_reward = np.abs(log.state["scale"]).max() if parts.head.samples else 0
    surcharges = prices - prices.min()
    discounts = np.where(surcharges < largest_reward, surcharges, 0)
    counts = np.array(list(map(len, parts.head.by_arm.values())))
    return prices - discounts * 0.5 ** (counts / TRIAL)


def net_of(belief: Belief, prices: Floats) -> Belief:
    draws = None if belief.draws is None else belief.draws - prices
    return belief._replace(mean=belief.mean - prices, draws=draws)


def check_repeat(log: Log, earlier: Entry, text: str, allowed: Iterable[str] | None) -> None:
    """A used id must come with the same request. Arms that have come or gone since do not count."""
    if text != earlier.text:
        raise BanditError(f"The id {earlier.id!r} is taken by another decision.")
    if allowed is None:
        return
    added = log.state["added"]
    unchanged = {arm for arm in log.state["arms"] if added.get(arm, 0) < earlier.key}
    if unchanged.intersection(map(str, allowed)) != unchanged.intersection(
        log.offer(earlier.offer)
    ):
        raise BanditError(f"The id {earlier.id!r} is taken by a decision with other allowed arms.")


def _is_list(item: Any, arms: Collection[str]) -> bool:
    """A tuple may also be an arm's name."""
    return np.iterable(item) and not isinstance(item, str) and str(item) not in arms
