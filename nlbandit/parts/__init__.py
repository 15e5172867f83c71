"""Builds the parts that a config names, and gives each an adapter.

An adapter passes the bandit's calls on to its part. It finds out once which optional methods the
part has, and checks the part's answers, so that `bandit.py` need do neither.
"""
