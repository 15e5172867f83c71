"""Optional: the kernel head, forgetting, the softmax loss, and other policies."""
