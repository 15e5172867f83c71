# The original's rare phases, each on all samples so far.
preset: never.yaml
name: rare
min_samples_required_for_training: 1024
window_size: null
passes: 2
batch_size: 32
learning_rate: 0.0003
word_learning_rate: 0.002 # a word's embedding is seldom touched, so it moves faster
learning_rate_decay: true
weight_decay: 0 # Adam would wear away the words that no batch contains
early_stop_loss: null # so that every step is taken
output_from_head: true
