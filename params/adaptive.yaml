# Any kind of reward. The head fits its prior, noise and exploration to its own log as it runs.
name: adaptive
dataset: banking77 # only the default stream: set dataset to your own file
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 128
pooling: own_or_mean
normalize: true
head: adaptive
prior_scale: 1 # above 0: use the arms' names. The head finds out how much they say.
prior_fade: 12 # a name is a first guess: it counts half after this many of the arm's rewards
max_support: 640 # per arm; beyond it, similar texts are pooled
policy: ucb
