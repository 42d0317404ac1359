format: 1
made: '2026-01-02T03:04:05+00:00'
engine: vllm
engine_version: 0.32.0
model: SmolLM2-135M-Instruct
model_bytes: 269060552
power_mode: 15W
other_load: null
settings: {precision: bfloat16, mode: eager}
error: 0.04
start_s: 40
took_s: 200
speeds:
  by_cores:
  - cores: 4
    cost:
      step_s: [0.031, 0.032, 0.034, 0.038, 0.062, 0.158, 0.542]
      prefill_pair_s: 5.0e-07
      decode_pair_s: 1.0e-05
      request_s: 0.01
  - cores: 2
    cost:
      step_s: [0.0465, 0.048, 0.051000000000000004, 0.056999999999999995, 0.093, 0.237, 0.8130000000000001]
      prefill_pair_s: 7.5e-07
      decode_pair_s: 1.5000000000000002e-05
      request_s: 0.01
  speech_factor: 1.0
  contention: 0.25
  template_tokens: 0
device:
  format: 1
  name: ''
  source: ''
  host_os: ''
  system_release: ''
  arch: x86_64
  cpu_model: ''
  cpu_flags: []
  n_logical: 4
  n_physical: 4
  clusters:
  - max_khz: 0
    cpus: [0, 1, 2, 3]
    label: ''
  cores: []
  allowed_cpus: []
  numa_nodes: 0
  numa_node_bytes: 0
  ram_total_bytes: 34359738368
  ram_available_bytes: 34359738368
  cgroup_limit_bytes: 0
  cgroup_free_bytes: 0
  accelerator: none
  accelerators: []
  gpus: []
  gpu_name: ''
  gpu_mem_bytes: 0
  gpu_free_bytes: 0
  gpu_sm_count: 0
  gpu_capability: null
  supports_bf16: true
  supports_fp16: false
  thermal_zones: []
