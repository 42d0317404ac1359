# Questions about documents: much to read, and little to write.
format: 1
workload:
  requests: 20
  rate: 0.2
  input_tokens: 1200
  output_tokens: 48
  lengths: uniform
  length_spread: 0.4
