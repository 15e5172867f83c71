# router_fixed_prior with a linear head in place of the kernel.
preset: router_fixed_prior.yaml
name: router_linear
eps: 0.5
prior_scale: 1.5
kernel_degree: 1
