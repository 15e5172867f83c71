# Thousands of short texts with one right arm each. All of MiniLM is retrained, at growing gaps.
name: retrained
encoder: sentence-transformers/all-MiniLM-L6-v2
max_length: 32
tail_share: 0.75 # a long text's verdict is often at its end
prior_reward: null # one over the number of arms
prior_scale: 1
exploration_scale: 0.06 # tuned for two arms. With eight, 0.2 was better, with an eps of 0.1.

# Phases after 192, 576, 1,728, 5,184 samples and so on. More of them gained nothing.
min_samples_required_for_training: 192
train_growth: 2

trainer: softmax
passes: 2
window_size: null
batch_size: 32
learning_rate: 0.0001
learning_rate_decay: true
weight_decay: 0 # Adam would wear away the words that no batch contains
early_stop_loss: null
