# tiny_ending with a prior from descriptions. This is tiny_tuned without training.
name: tiny_prior
max_length: 384
tail_share: 0.75
pooling: mean
prior_reward: 0.5
prior_scale: 0.3
descriptions: |
  negative: A terrible, boring film with bad acting and a poor script. A waste of time. I do not recommend it.
  positive: A wonderful, enjoyable film with great acting and an excellent script. Well worth watching. I highly recommend it.
eps: 10
exploration_scale: 0.1
