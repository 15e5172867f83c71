# best without its prior from descriptions.
preset: best
name: best_no_prior
prior_scale: 0
descriptions: null
