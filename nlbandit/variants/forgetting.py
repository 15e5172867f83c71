"""`half_life` for the Bayesian head: old rewards count for less and less."""

import math

import numpy as np

from nlbandit.head import BayesianHead, LinearArm
from nlbandit.plumbing.linalg import add_rows
from nlbandit.variants.kernel import KernelArm

FADES = 8  # steps per `half_life`, since each one costs a factorisation per arm


def age_rewards(head: BayesianHead, arm: int) -> None:
    """Make all rewards one older, before `arm` takes in a new one."""
    half_life = head.config.half_life or math.inf
    stride = math.ceil(half_life / FADES)
    if head.n_rewards % stride == 0:
        share = 0.5 ** (stride / half_life)
        head.counts *= share
        for rewarded in np.flatnonzero(head.counts).tolist():
            _fade(head.blocks[rewarded], share, head.trust(rewarded))
    if isinstance(head.blocks[arm], KernelArm):
        head.blocks[arm].make_room()


def _fade(block: LinearArm, share: float, trust: float) -> None:
    """Keep this share of every reward's weight, and all of the prior's."""
    width = len(block.root) - 2
    lost_prior = np.eye(width, width + 2) * (block.eps * (1 - share)) ** 0.5
    block.root = add_rows(block.root * share**0.5, lost_prior, triangular=width)
    block.trust = trust
    block._weights = None
