# `rare` with a short memory: a phase trains on the latest samples, and the head keeps only those.
preset: rare.yaml
name: rare_short
window_size: 512
rebuild_window: 512
