# router without the prior from the arms' names, and with Thompson Sampling.
preset: no_names_greedy.yaml
name: no_names_thompson
policy: thompson
exploration_scale: 0.15
