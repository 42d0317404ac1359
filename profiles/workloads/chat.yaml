# People chatting with an assistant that has one system prompt.
format: 1
workload:
  requests: 45
  rate: 0.5
  input_tokens: 40
  output_tokens: 60
  lengths: lognormal
  length_spread: 0.6
  prefix_tokens: 128
  turns: 3
  think_s: 5
