# Does training pay on a good encoder? `best` on less of each review, with its last layer trained.
preset: best
name: last_layer
split: tune
n_samples: 1500
max_length: 128

trainable_layers: 1
train_at: [250, 500, 1000]
window_size: null
passes: 2
batch_size: 16
learning_rate: 0.0001
learning_rate_decay: true
weight_decay: 0
early_stop_loss: null
loss: log
output_from_head: true
