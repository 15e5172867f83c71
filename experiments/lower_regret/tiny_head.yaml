# no_initial with tiny_tuned's head: centred, firmer, and exploring less.
name: tiny_head
prior_reward: 0.5
eps: 10
exploration_scale: 0.1
