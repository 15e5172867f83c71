# The control: the same head, and no training.
name: frozen
