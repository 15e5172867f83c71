"""The keys that have no effect under a config, because no part that it names reads them."""

from nlbandit.config import Config, keys_of
from nlbandit.config.paramfiles import own_part

NOISE_PRIOR = {"noise_a0", "noise_b0"}


def unread_by_parts(config: Config) -> set[str]:
    """A change of these needs no new part. A user's own head, policy or schedule sees no config."""
    unread = set()
    if config.head in ("adaptive", "blend"):  # they choose these by themselves
        unread |= {"eps", "prior_reward", "kernel_degree", *NOISE_PRIOR}
    elif config.kernel_degree == 1:
        unread.add("max_support")
    if config.policy not in ("thompson", "ucb"):
        unread.add("exploration_scale")
    for role in ("head", "policy", "schedule"):
        if own_part(getattr(config, role)):
            unread |= keys_of(role) - {role, f"{role}_options", "prior_scale"}
    return unread


def unread_in_a_run(config: Config) -> set[str]:
    """Those too that change nothing in the choices of a simulated run."""
    unread = unread_by_parts(config)
    if config.policy in ("greedy", "epsilon_greedy", "squarecb"):
        unread |= NOISE_PRIOR
    if not config.trains:
        unread |= {*keys_of("trainer"), "trainable_layers"}
    if config.trainer == "softmax":
        unread.add("loss")
    if not config.initial_train_steps:
        unread.add("initial_train_every")
    if not config.min_samples_required_for_training:
        unread.add("train_growth")
    if not config.prior_scale:
        unread.add("descriptions")
    return unread
