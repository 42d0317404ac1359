format: 1
name: Jetson Orin Nano 8GB
source: >-
  Total and available memory are from public reports of an idle board; cores and capability from
  NVIDIA's specifications.
host_os: linux
arch: aarch64
cpu_model: Cortex-A78AE
cpu_flags: [asimd, asimdhp, asimddp]
n_logical: 6
n_physical: 6
clusters:
- label: Cortex-A78AE
  max_khz: 0
  cpus: [0, 1, 2, 3, 4, 5]
ram_total_bytes: 7990001664
ram_available_bytes: 6395490304
accelerator: cuda_unified
gpu_name: Orin
gpu_mem_bytes: 7990001664
gpu_capability: [8, 7]
supports_bf16: true
supports_fp16: true
power_mode: MAXN_SUPER
