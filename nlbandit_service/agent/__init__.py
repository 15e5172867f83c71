"""`NeuralLinear`: a bandit with ids, late rewards and a log on disk."""
