"""An agent's log, and the folder that holds it."""
