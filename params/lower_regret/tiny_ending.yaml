# tiny_mean reading 384 tokens, mostly from the end.
name: tiny_ending
prior_reward: 0.5
eps: 10
exploration_scale: 0.1
pooling: mean
max_length: 384
tail_share: 0.75
