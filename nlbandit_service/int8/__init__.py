"""A frozen encoder that runs without torch, and its conversion."""
