# tiny_ending with a prior from descriptions. This is tiny_tuned without training.
preset: tiny_ending.yaml
name: tiny_prior
prior_scale: 0.3
descriptions: |
  negative: A terrible, boring film with bad acting and a poor script. A waste of time. I do not recommend it.
  positive: A wonderful, enjoyable film with great acting and an excellent script. Well worth watching. I highly recommend it.
