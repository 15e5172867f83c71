# tiny_mean reading 384 tokens, mostly from the end.
preset: tiny_mean.yaml
name: tiny_ending
max_length: 384
tail_share: 0.75
