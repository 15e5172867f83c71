# For reviews: a frozen encoder that was pretrained to compare texts.
name: best
encoder: intfloat/e5-small-v2
prefix: "query: " # as in its pretraining
pooling: own_or_mean
normalize: true
tail_share: 0.6
chunk_length: 128

prior_reward: 0.5
prior_scale: 12
descriptions: |
  negative: A terrible, boring film with bad acting and a poor script. A waste of time. I do not recommend it.
  positive: A wonderful, enjoyable film with great acting and an excellent script. Well worth watching. I highly recommend it.
eps: 2
noise_a0: 2
noise_b0: 0.1
exploration_scale: 0.1
