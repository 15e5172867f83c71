# The same 324 gradient steps in 10 phases, with the same first phase and the same last one.
preset: rarely.yaml
name: adaptive_often
train_at: [192, 256, 384, 576, 832, 1184, 1728, 2496, 3584, 5184]
