# `adaptive` for a stream whose right answers change.
preset: adaptive
name: adaptive_drift
half_life: 600 # a reward counts half after this many more
