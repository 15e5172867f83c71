# router with Thompson Sampling.
name: router_thompson
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 128
pooling: mean
normalize: true
prior_reward: null
prior_scale: 1.5
prior_fade: 10
kernel_degree: 4
max_support: 256
eps: 0.2
noise_a0: 2
noise_b0: 0.05
policy: thompson
exploration_scale: 0.02
dataset: banking77
