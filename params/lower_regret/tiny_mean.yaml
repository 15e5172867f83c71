# tiny_head with the mean of all tokens in place of [CLS].
name: tiny_mean
prior_reward: 0.5
eps: 10
exploration_scale: 0.1
pooling: mean
