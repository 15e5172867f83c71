# router_fixed_prior with a linear head in place of the kernel.
name: router_linear
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 128
pooling: mean
normalize: true
prior_reward: null
prior_scale: 1.5
eps: 0.5
noise_a0: 2
noise_b0: 0.05
policy: greedy
exploration_scale: 0.05
dataset: banking77
