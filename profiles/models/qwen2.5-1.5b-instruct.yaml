format: 1
name: Qwen2.5-1.5B-Instruct
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: Qwen/Qwen2.5-1.5B-Instruct
model_type: qwen2
geometry: {layers: 28, kv_heads: 2, head_dim: 128}
max_positions: 32768
file_bytes: 3087467144
stages:
  - float_parameters: 1543733572  # stored as bfloat16
