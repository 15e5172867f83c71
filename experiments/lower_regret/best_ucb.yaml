# best with an upper confidence bound in place of a draw.
preset: best
name: best_ucb
policy: ucb
