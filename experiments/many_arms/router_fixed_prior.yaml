# router with a prior that does not fade, at its best scale on the tuning split.
preset: router
name: router_fixed_prior
prior_scale: 1
prior_fade: null
