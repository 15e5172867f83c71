# Any texts and any kind of reward. It reads a text in four ways, and learns which to trust.
preset: adaptive
name: auto
dtype: int8 # which pays for the further encoders
strip_boilerplate: true
strip_html: true
max_length: 384 # a request may stand in the middle of a long mail
chunk_length: 126
head: blend
head_options: {follow_change: true}
extra_encoders:
  e5:
    encoder: intfloat/e5-small-v2
    prefix: "query: " # as in its pretraining
    pooling: mean
    max_length: 160
    chunk_length: null
    tail_share: 0.6 # a long text's verdict is often at its end
    scale: 2.5 # its embeddings lie this much closer together than MiniLM's
  multilingual:
    encoder: ibm-granite/granite-embedding-107m-multilingual
    pooling: cls
    max_length: 96
    scale: 1.6
  words: {}
quote_readers: [multilingual, words] # the other two read only what is new in a reply
