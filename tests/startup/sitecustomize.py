"""The tests start dozens of Pythons, whose imports are a quarter garbage collection."""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)  # nor is anything worth collecting on the way out
