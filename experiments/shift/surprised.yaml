# A phase with a short memory, whenever the rewards fall short of what the head expected.
preset: rare.yaml
name: surprised
min_samples_required_for_training: null
schedule: surprise.py:WhenSurprised
schedule_options: {shortfall: 0.2}
max_steps: 64 # those of a rare phase, however long it has waited
window_size: 256
rebuild_window: 256
