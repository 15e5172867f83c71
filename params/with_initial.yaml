# A phase after samples 100, 200, ... 1000, and none later.
name: with_initial
tokenizer: bert-base-uncased
initial_train_steps: 1024
max_steps: 5
