# router without the prior from the arms' names, and with Thompson Sampling.
preset: many_arms/no_names_greedy
name: no_names_thompson
policy: thompson
exploration_scale: 0.15
