format: 1
name: SmolLM2-135M-Instruct
source: Read from the model's own config and headers.
hub_id: HuggingFaceTB/SmolLM2-135M-Instruct
model_type: llama
geometry: {layers: 30, kv_heads: 3, head_dim: 64}
max_positions: 8192
file_bytes: 269060552
stages:
  - float_parameters: 134515008  # stored as bfloat16
