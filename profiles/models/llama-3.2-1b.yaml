format: 1
name: Llama-3.2-1B
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: meta-llama/Llama-3.2-1B-Instruct
model_type: llama
geometry: {layers: 16, kv_heads: 8, head_dim: 64}
max_positions: 131072
file_bytes: 2471645608
stages:
  - float_parameters: 1235822804  # stored as bfloat16
