# Short spoken exchanges. A text model answers them behind a system prompt; a speech model says them.
format: 1
workload:
  requests: 30
  rate: 0.5
  input_tokens: 16
  output_tokens: 24
  lengths: lognormal
  length_spread: 0.4
  prefix_tokens: 256
  turns: 2
  think_s: 4
