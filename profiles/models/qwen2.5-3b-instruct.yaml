format: 1
name: Qwen2.5-3B-Instruct
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: Qwen/Qwen2.5-3B-Instruct
model_type: qwen2
geometry: {layers: 36, kv_heads: 2, head_dim: 128}
max_positions: 32768
file_bytes: 6171926992
stages:
  - float_parameters: 3085963496  # stored as bfloat16
