# best, and it ASSUMES that exactly one arm is right.
preset: best
name: best_one_right_arm
one_right_arm: true
