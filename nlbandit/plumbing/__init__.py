"""What the method needs around it: files, the parts that a config names, and released names."""
