# tiny_head with the mean of all tokens in place of [CLS].
preset: lower_regret/tiny_head
name: tiny_mean
pooling: mean
