# `best`, reading twice as far into a review. int8 makes up for the time.
preset: best
name: best_long
dtype: int8
max_length: 512

# A review's verdict is in its first lines and, more often, its last.
start_weight: 2
end_weight: 4
