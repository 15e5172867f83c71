# router with a prior that does not fade, at its best scale on the tuning split.
name: router_fixed_prior
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 128
pooling: mean
normalize: true
prior_reward: null
prior_scale: 1
kernel_degree: 4
max_support: 256
eps: 0.2
noise_a0: 2
noise_b0: 0.05
policy: greedy
exploration_scale: 0.05
dataset: banking77
