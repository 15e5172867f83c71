# tiny_head with the mean of all tokens in place of [CLS].
preset: tiny_head.yaml
name: tiny_mean
pooling: mean
