"""Makes the parts that a config names, and puts a wrapper on each.

The wrappers give `Bandit` one fixed set of methods for each role. Those in this folder are for the
method's own parts. Any other part gets one from `checked/`, which finds its optional methods and
checks its answers.
"""

from nlbandit.parts.assembly import HasParts, Parts
from nlbandit.parts.making import make_parts

__all__ = ["HasParts", "Parts", "make_parts"]
