# `auto` with its English views alone. As a baseline, it also reads texts whole and holds on to all rewards.
preset: auto
name: english_only
strip_boilerplate: false
strip_html: false
quote_readers: []
max_length: 128
chunk_length: null
head_options: {}
extra_encoders:
  e5: {encoder: intfloat/e5-small-v2, prefix: "query: ", max_length: 160, tail_share: 0.6, scale: 2.5}
  words: {}
