# The encoder stays as pretrained. Only the head learns.
name: no_initial
tokenizer: bert-base-uncased
