"""Small tools that know nothing of bandits' parts: checks of input, files and statistics."""
