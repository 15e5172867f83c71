"""Optional: the self-tuning heads, several views of a text, cleaning it, and following change."""
