# The control: a linear head on frozen MiniLM. `make long` adds each task's data and tuned head.
name: linear_never
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 32
tail_share: 0.75 # a review's verdict is mostly at its end
prior_reward: null # one over the number of arms
prior_scale: 1
cache_embeddings: true
