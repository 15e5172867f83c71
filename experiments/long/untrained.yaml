# The preset `retrained` without its training phases.
preset: retrained
name: untrained
min_samples_required_for_training: null
