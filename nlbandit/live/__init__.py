"""`NeuralLinear`: a bandit with ids, late rewards, corrections, and a log that is kept on disk."""
