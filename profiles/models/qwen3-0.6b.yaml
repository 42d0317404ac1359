format: 1
name: Qwen3-0.6B
source: Public copies of its config and file listing; parameters are estimated from file sizes.
hub_id: Qwen/Qwen3-0.6B
model_type: qwen3
geometry: {layers: 28, kv_heads: 8, head_dim: 128}
max_positions: 40960
file_bytes: 1503300328
stages:
  - float_parameters: 751650164  # stored as bfloat16
