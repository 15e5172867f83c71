# best without exploration.
preset: best
name: best_greedy
policy: greedy
