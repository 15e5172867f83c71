# 180 gradient steps between samples 400 and 3200, spent in 3 phases of 60.
preset: sometimes.yaml
name: rarely
train_at: [400, 1800, 3200]
max_steps: 60
