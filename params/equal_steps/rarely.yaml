# 180 gradient steps between samples 400 and 3200, spent in 3 phases of 60.
name: rarely
train_at: [400, 1800, 3200]
max_steps: 60
window_size: null
batch_size: 32
learning_rate: 0.0003
early_stop_loss: null # so that every step is taken
