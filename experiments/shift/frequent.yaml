# The original's frequent phases, with as many gradient steps for each sample as `rare` takes.
preset: rare.yaml
name: frequent
min_samples_required_for_training: 128
