format: 1
name: DGX Spark
source: >-
  Cores and memory are from the capture of a real machine in hwloc's tests (BSD-3-Clause); the
  capability from NVIDIA's specifications.
host_os: linux
arch: aarch64
cpu_model: Cortex-X925 + Cortex-A725
cpu_flags: [asimd, asimdhp, asimddp, i8mm, sve, sve2, bf16]
n_logical: 20
n_physical: 20
clusters:
- label: Cortex-X925
  max_khz: 3900000
  cpus: [5, 6, 7, 8, 9, 15, 16, 17, 18, 19]
- label: Cortex-A725
  max_khz: 2808000
  cpus: [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]
ram_total_bytes: 128520671232
ram_available_bytes: 124659519488
accelerator: cuda_unified
gpu_name: NVIDIA GB10
gpu_mem_bytes: 128520671232
gpu_capability: [12, 1]
supports_bf16: true
supports_fp16: true
