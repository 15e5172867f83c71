# 180 gradient steps between samples 400 and 3200, spent in 5 phases of 36.
name: sometimes
train_at: [400, 1100, 1800, 2500, 3200]
max_steps: 36
window_size: null
batch_size: 32
learning_rate: 0.0003
early_stop_loss: null # so that every step is taken
