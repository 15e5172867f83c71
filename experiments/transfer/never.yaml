# The control: the encoder never trains. Tune eps, prior_scale and exploration_scale on this file.
name: never
n_samples: 1500
max_length: 32
tail_share: 0.75 # a review's verdict is mostly at its end
pooling: mean
normalize: true
prior_reward: null # one over the number of arms
cache_embeddings: true
