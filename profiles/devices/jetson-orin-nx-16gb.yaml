format: 1
name: Jetson Orin NX 16GB
source: >-
  Total memory is from public reports; cores and capability from NVIDIA's specifications. Available
  memory is assumed: the total less the 1.5 GiB that an idle Orin Nano uses.
host_os: linux
arch: aarch64
cpu_model: Cortex-A78AE
cpu_flags: [asimd, asimdhp, asimddp]
n_logical: 8
n_physical: 8
clusters:
- label: Cortex-A78AE
  max_khz: 0
  cpus: [0, 1, 2, 3, 4, 5, 6, 7]
ram_total_bytes: 16416460800
ram_available_bytes: 14821949440
free_memory_is_assumed: true
accelerator: cuda_unified
gpu_name: Orin
gpu_mem_bytes: 16416460800
gpu_capability: [8, 7]
supports_bf16: true
supports_fp16: true
power_mode: MAXN_SUPER
