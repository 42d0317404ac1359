format: 1
name: Gemma-3-1B
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: google/gemma-3-1b-it
model_type: gemma3_text
geometry: {layers: 26, kv_heads: 1, head_dim: 256}
max_positions: 32768
file_bytes: 1999811208
stages:
  - float_parameters: 999905604  # stored as bfloat16
