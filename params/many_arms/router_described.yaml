# router, with a description for the one arm whose name misleads most.
preset: router
name: router_described
descriptions: |
  get_physical_card: Where do I find the PIN for my card? I have not received my PIN yet.
