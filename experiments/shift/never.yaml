# The control: BERT-tiny never trains, and the head forgets nothing. `make shift` names the data set.
name: never
n_samples: 5000
change_at: 2500
max_length: 32
pooling: mean
normalize: true
prior_reward: null # one over the number of arms
eps: 0.1
exploration_scale: 0.1
