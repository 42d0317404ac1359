format: 1
name: Llama-3.2-3B
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: meta-llama/Llama-3.2-3B-Instruct
model_type: llama
geometry: {layers: 28, kv_heads: 8, head_dim: 128}
max_positions: 131072
file_bytes: 6425499648
stages:
  - float_parameters: 3212749824  # stored as bfloat16
