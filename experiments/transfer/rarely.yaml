# 90 gradient steps between samples 225 and 900, spent in 3 phases of 30.
preset: never.yaml
name: rarely
cache_embeddings: false
train_at: [225, 562, 900]
max_steps: 30
window_size: null
batch_size: 32
word_learning_rate: 0.002 # a word's embedding is seldom touched, so it moves faster
learning_rate_decay: true
weight_decay: 0 # Adam would wear away the words that no batch contains
early_stop_loss: null # so that every step is taken
output_from_head: true
