# What the window opens on: two small engines under light chat traffic.
format: 1
model: smollm2-135m-instruct
tuning:
  engines: 2
workload:
  requests: 30
  rate: 1
  input_tokens: 128
  output_tokens: 24
targets:
  ttfb_ms: 500
