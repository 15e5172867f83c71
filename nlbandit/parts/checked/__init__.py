"""Wrappers for parts other than the method's own. They find optional methods and check answers."""
