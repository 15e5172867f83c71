# router with Thompson Sampling.
preset: router
name: router_thompson
policy: thompson
exploration_scale: 0.02
