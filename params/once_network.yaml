# The initial stage, and one more phase after sample 3501.
name: once_network
tokenizer: bert-base-uncased
initial_train_steps: 1024
min_samples_required_for_training: 2501
max_steps: 5
