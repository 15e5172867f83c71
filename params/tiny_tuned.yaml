# The original's BERT-tiny, read, explored and trained better, in less time than often_network.
name: tiny_tuned

# Read more of a review, mostly its end, where the verdict is. Let every token count.
max_length: 384
tail_share: 0.75
pooling: mean

# Start from what the arms mean, and explore little: with two arms a reward gives the label away.
prior_reward: 0.5
prior_scale: 0.3
descriptions: |
  negative: A terrible, boring film with bad acting and a poor script. A waste of time. I do not recommend it.
  positive: A wonderful, enjoyable film with great acting and an excellent script. Well worth watching. I highly recommend it.
eps: 10
exploration_scale: 0.1

# Few phases at growing gaps, so that the cost is linear in the stream's length.
min_samples_required_for_training: 100
train_growth: 0.5

# Many small steps on all history. A word's embedding is seldom touched, so it moves faster.
window_size: null
passes: 2
batch_size: 32
learning_rate: 0.0002
word_learning_rate: 0.002
learning_rate_decay: true
weight_decay: 0 # Adam would wear away the words that no batch contains
early_stop_loss: null
loss: log
output_from_head: true
