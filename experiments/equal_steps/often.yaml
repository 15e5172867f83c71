# 180 gradient steps between samples 400 and 3200, spent in 15 phases of 12.
preset: sometimes.yaml
name: often
train_at: [400, 600, 800, 1000, 1200, 1400, 1600, 1800, 2000, 2200, 2400, 2600, 2800, 3000, 3200]
max_steps: 12
