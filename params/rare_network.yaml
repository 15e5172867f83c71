# The initial stage, then a phase every 1,024 samples.
name: rare_network
tokenizer: bert-base-uncased
initial_train_steps: 1024
min_samples_required_for_training: 1024
max_steps: 5
