"""The self-tuning heads `adaptive` and `blend`, and following a change."""
