# router without the prior from the arms' names.
preset: router
name: no_names_greedy
prior_scale: 0
