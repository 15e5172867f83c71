"""What the rewards say: their scale, silence, confidence, health and `evaluate`."""
