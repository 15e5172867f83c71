# The preset `adaptive`, whose head has a kernel and tunes itself. It reads what the linear head reads.
preset: adaptive
name: adaptive_never
max_length: 32
tail_share: 0.75
cache_embeddings: true
