# best without its prior from descriptions.
name: best_no_prior
encoder: intfloat/e5-small-v2
prefix: "query: "
pooling: mean
normalize: true
tail_share: 0.6
chunk_length: 128
prior_reward: 0.5
eps: 2
noise_a0: 2
noise_b0: 0.1
exploration_scale: 0.1
