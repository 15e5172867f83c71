# No training, but the head slowly forgets.
preset: never.yaml
name: half_life
half_life: 256
