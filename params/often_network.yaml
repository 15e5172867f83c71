# The initial stage, then a phase every 128 samples. Each phase is shorter.
name: often_network
tokenizer: bert-base-uncased
initial_train_steps: 1024
min_samples_required_for_training: 128
max_steps: 2
