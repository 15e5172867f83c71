# Short texts and many arms. A frozen sentence encoder; each arm starts from its name or description.
name: router
dataset: banking77 # only the default stream: set dataset to your own file
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 128
pooling: own_or_mean
normalize: true
prior_reward: null # one over the number of arms, or an arm that failed would never give way
prior_scale: 1.5
prior_fade: 10 # a name is a first guess: it counts half after 10 rewards
kernel_degree: 4 # a reward teaches about texts close to its own, and little about others
max_support: 256 # per arm, so that time and memory per decision level off
eps: 0.2
noise_a0: 2
noise_b0: 0.05
policy: greedy # with this prior, exploring costs more than it finds
exploration_scale: 0.05 # for when you switch to thompson or ucb
