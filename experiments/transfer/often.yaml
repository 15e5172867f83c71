# 90 gradient steps between samples 225 and 900, spent in 10 phases of 9.
preset: rarely.yaml
name: often
train_at: [225, 300, 375, 450, 525, 600, 675, 750, 825, 900]
max_steps: 9
