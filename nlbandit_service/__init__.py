"""Optional: a routing service on top of nlbandit. Import its names from `nlbandit`."""
