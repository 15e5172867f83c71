"""Heads and policies that the original study lacks."""
