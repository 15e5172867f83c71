# 120 gradient steps between samples 300 and 1200, spent in 10 phases of 12.
preset: rarely.yaml
name: often
train_at: [300, 400, 500, 600, 700, 800, 900, 1000, 1100, 1200]
max_steps: 12
