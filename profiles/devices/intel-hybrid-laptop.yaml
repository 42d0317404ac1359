format: 1
name: Laptop · i7-1370P
source: >-
  Cores and memory are from the capture of a real machine in hwloc's tests (BSD-3-Clause).
host_os: linux
arch: x86_64
cpu_model: Intel Core i7-1370P
cpu_flags: [avx, avx2]
n_logical: 20
n_physical: 14
clusters:
- label: Performance
  max_khz: 5200000
  cpus: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
- label: Efficiency
  max_khz: 3900000
  cpus: [12, 13, 14, 15, 16, 17, 18, 19]
cores:
- [0, 1]
- [2, 3]
- [4, 5]
- [6, 7]
- [8, 9]
- [10, 11]
- [12]
- [13]
- [14]
- [15]
- [16]
- [17]
- [18]
- [19]
ram_total_bytes: 33269243904
ram_available_bytes: 29628952576
