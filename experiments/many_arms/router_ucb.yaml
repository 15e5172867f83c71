# router with an upper confidence bound.
preset: router
name: router_ucb
policy: ucb
