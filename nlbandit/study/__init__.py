"""The simulator, and the command that runs it over strategies and seeds."""
