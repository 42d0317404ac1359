# Start it with: edge-tuner serve THIS_FOLDER
# On a new machine, first:  edge-tuner serve THIS_FOLDER --prepare
format: 1
name: smollm2-135m-instruct
engine: simulated
engine_version: ''
image: ''
model:
  hub_id: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  folder: ''
engines:
- file: engine-0.yaml
  cores: 0-5
  arguments:
  - serve
  - '{model}'
  - --config
  - '{config}'
  - --host
  - '{host}'
  - --port
  - '{port}'
  environment:
    VLLM_HOST_IP: 127.0.0.1
    GLOO_SOCKET_IFNAME: lo
    VLLM_NO_USAGE_STATS: '1'
  unset: []
endpoints: []
stall_s: 120.0
speech: null
routing:
  policy: least_inflight
admission:
  max_inflight_per_engine: 0
  max_inflight: 6
  max_awaiting: 0
  max_awaiting_tokens: 0
  queue_size: 256
  queue_deadline_s: 60.0
