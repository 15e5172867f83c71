# 324 gradient steps on all of MiniLM, in 4 phases. Each comes after three times as many samples.
preset: never.yaml
name: adaptive_rarely
cache_embeddings: false
train_at: [192, 576, 1728, 5184]
passes: 2
window_size: null
batch_size: 32
learning_rate_decay: true
weight_decay: 0 # Adam would wear away the words that no batch contains
early_stop_loss: null # so that every step is taken
trainer: ../squared_error.py:SquaredError
learning_rate: 0.00003
