"""Optional: the kernel head, forgetting, and policies other than Thompson Sampling."""
