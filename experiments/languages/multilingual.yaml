# `auto` with a fourth view of each text, from a multilingual encoder.
preset: auto
name: multilingual
extra_encoders:
  e5: {encoder: intfloat/e5-small-v2, prefix: "query: ", max_length: 160, tail_share: 0.6, scale: 2.5}
  granite: {encoder: ibm-granite/granite-embedding-107m-multilingual, max_length: 96, scale: 1.6}
  words: {}
