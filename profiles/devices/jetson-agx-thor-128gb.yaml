format: 1
name: Jetson AGX Thor 128GB
source: >-
  Total memory is from public reports; cores and capability from NVIDIA's specifications. Available
  memory is assumed: the total less the 1.5 GiB that an idle Orin Nano uses.
host_os: linux
arch: aarch64
cpu_model: Neoverse-V3AE
cpu_flags: [asimd, asimdhp, asimddp, i8mm, sve, sve2, bf16]
n_logical: 14
n_physical: 14
clusters:
- label: Neoverse-V3AE
  max_khz: 0
  cpus: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
ram_total_bytes: 131881902080
ram_available_bytes: 130287390720
free_memory_is_assumed: true
accelerator: cuda_unified
gpu_name: Thor
gpu_mem_bytes: 131881902080
gpu_capability: [11, 0]
supports_bf16: true
supports_fp16: true
power_mode: MAXN
