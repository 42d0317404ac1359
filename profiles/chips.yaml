# Peak figures of known chips, for rough predictions: see docs/rough-predictions.md. The first match decides.
# They follow the makers' specifications. None was measured here. `gpu_tflops` is shader cores x clock x 2.
# A laptop's GPU has a typical clock, since each laptop sets its own power limit.
processors:
# Every Orin module has the same cores and GPU name, and carrier boards name themselves freely.
- name: Jetson Orin Nano 4GB
  pattern: \bOrin\b|A78AE
  most_ram_gib: 4
  modes:
  - {name: 7W_CPU, bandwidth_gb_s: 34, gpu_tflops: 0.42, cpu_mhz: 960, cores: 4}
  - {name: 7W_AI, bandwidth_gb_s: 34, gpu_tflops: 0.42, cpu_mhz: 806, cores: 4}
  - {name: 10W, bandwidth_gb_s: 34, gpu_tflops: 0.63, cpu_mhz: 1498, cores: 6}
  - {name: 25W, bandwidth_gb_s: 51, gpu_tflops: 1.04, cpu_mhz: 1728, cores: 6}
  - {name: MAXN_SUPER, bandwidth_gb_s: 51, gpu_tflops: 1.04, cpu_mhz: 1728, cores: 6}
- name: Jetson Orin NX 8GB
  pattern: Orin NX
  most_ram_gib: 8
  modes:
  - {name: 10W, bandwidth_gb_s: 68, gpu_tflops: 0.63, cpu_mhz: 1190, cores: 4}
  - {name: 15W, bandwidth_gb_s: 102, gpu_tflops: 0.63, cpu_mhz: 1421, cores: 4}
  - {name: 20W, bandwidth_gb_s: 102, gpu_tflops: 0.84, cpu_mhz: 1498, cores: 6}
  - {name: MAXN, bandwidth_gb_s: 102, gpu_tflops: 1.57, cpu_mhz: 1984, cores: 6}
  - {name: 40W, bandwidth_gb_s: 102, gpu_tflops: 2.40, cpu_mhz: 1984, cores: 6}
  - {name: MAXN_SUPER, bandwidth_gb_s: 102, gpu_tflops: 2.40, cpu_mhz: 1984, cores: 6}
- name: Jetson Orin Nano 8GB
  pattern: \bOrin\b|A78AE
  most_ram_gib: 8
  modes:
  - {name: 7W, bandwidth_gb_s: 68, gpu_tflops: 0.42, cpu_mhz: 960, cores: 4}
  - {name: 15W, bandwidth_gb_s: 68, gpu_tflops: 1.25, cpu_mhz: 1498, cores: 6}
  - {name: 25W, bandwidth_gb_s: 102, gpu_tflops: 1.88, cpu_mhz: 1344, cores: 6}
  - {name: MAXN_SUPER, bandwidth_gb_s: 102, gpu_tflops: 2.09, cpu_mhz: 1728, cores: 6}
- name: Jetson Orin NX 16GB
  pattern: \bOrin\b|A78AE
  most_ram_gib: 16
  modes:
  - {name: 10W, bandwidth_gb_s: 68, gpu_tflops: 0.63, cpu_mhz: 1190, cores: 4}
  - {name: 15W, bandwidth_gb_s: 102, gpu_tflops: 0.63, cpu_mhz: 1421, cores: 4}
  - {name: 25W, bandwidth_gb_s: 102, gpu_tflops: 0.84, cpu_mhz: 1498, cores: 8}
  - {name: MAXN, bandwidth_gb_s: 102, gpu_tflops: 1.88, cpu_mhz: 1984, cores: 8}
  - {name: 40W, bandwidth_gb_s: 102, gpu_tflops: 2.40, cpu_mhz: 1498, cores: 8}
  - {name: MAXN_SUPER, bandwidth_gb_s: 102, gpu_tflops: 2.40, cpu_mhz: 1984, cores: 8}
- name: Jetson AGX Orin 32GB
  pattern: \bOrin\b|A78AE
  most_ram_gib: 32
  modes:
  - {name: 15W, bandwidth_gb_s: 137, gpu_tflops: 0.63, cpu_mhz: 1114, cores: 4}
  - {name: 30W, bandwidth_gb_s: 205, gpu_tflops: 1.25, cpu_mhz: 1728, cores: 8}
  - {name: 40W, bandwidth_gb_s: 205, gpu_tflops: 2.92, cpu_mhz: 1498, cores: 8}
  - {name: MAXN, bandwidth_gb_s: 205, gpu_tflops: 3.33, cpu_mhz: 2189, cores: 12}
- name: Jetson AGX Orin 64GB
  pattern: \bOrin\b|A78AE
  modes:
  - {name: 15W, bandwidth_gb_s: 137, gpu_tflops: 0.63, cpu_mhz: 1114, cores: 4}
  - {name: 30W, bandwidth_gb_s: 205, gpu_tflops: 1.25, cpu_mhz: 1728, cores: 8}
  - {name: 50W, bandwidth_gb_s: 205, gpu_tflops: 3.34, cpu_mhz: 1498, cores: 12}
  - {name: MAXN, bandwidth_gb_s: 205, gpu_tflops: 5.33, cpu_mhz: 2202, cores: 12}
- {name: Jetson T4000, pattern: '\bThor\b|V3AE', most_ram_gib: 64, bandwidth_gb_s: 273, gpu_tflops: 4.7, cpu_mhz: 2601}
- name: Jetson AGX Thor
  pattern: \bThor\b|V3AE
  modes:
  - {name: 120W, bandwidth_gb_s: 273, gpu_tflops: 7.10, cpu_mhz: 2601, cores: 14}
  - {name: MAXN, bandwidth_gb_s: 273, gpu_tflops: 8.06, cpu_mhz: 2601, cores: 14}
- {name: Jetson Xavier NX, pattern: Xavier NX, bandwidth_gb_s: 60, gpu_tflops: 0.85, cpu_mhz: 1400}
- {name: Jetson AGX Xavier, pattern: Xavier|Jetson-AGX$, bandwidth_gb_s: 137, gpu_tflops: 1.41, cpu_mhz: 2265}
- {name: Jetson TX2, bandwidth_gb_s: 60, gpu_tflops: 0.67, cpu_mhz: 2000}
- {name: Jetson Nano, bandwidth_gb_s: 25.6, gpu_tflops: 0.24, cpu_mhz: 1430}
- {name: GB10, pattern: GB10|DGX Spark, bandwidth_gb_s: 273, gpu_tflops: 31, cpu_mhz: 3900}

- {name: Raspberry Pi 5, pattern: 'Raspberry Pi (Compute Module )?5|^Cortex-A76$', most_cores: 4, bandwidth_gb_s: 17.1, cpu_mhz: 2400}
- {name: Raspberry Pi 4, pattern: 'Raspberry Pi (Compute Module )?4|^Cortex-A72$', most_cores: 4, bandwidth_gb_s: 12.8, cpu_mhz: 1800}
- {name: RK3588, pattern: 'RK3588|^Cortex-A76 \+ Cortex-A55$', bandwidth_gb_s: 33.8, gpu_tflops: 0.5, cpu_mhz: 2300}
- {name: CIX P1, pattern: 'CIX P1|C[DP]8180|Orion O6', bandwidth_gb_s: 88, cpu_mhz: 2500}
- {name: Tensor G3, pattern: 'Tensor G3|Pixel 8|^Cortex-X3 \+ Cortex-A715 \+ Cortex-A510$', bandwidth_gb_s: 68}
- {name: Snapdragon X, pattern: 'Snapdragon.{0,4} X\b|\bX1[EP]', bandwidth_gb_s: 135, cpu_mhz: 3400}

# Where a chip is sold with two sizes of GPU and the same CPU, this is the larger.
- {name: Apple M1 Ultra, bandwidth_gb_s: 800, gpu_tflops: 21.2, cpu_mhz: 3200}
- {name: Apple M1 Max, bandwidth_gb_s: 400, gpu_tflops: 10.6, cpu_mhz: 3200}
- {name: Apple M1 Pro, bandwidth_gb_s: 200, gpu_tflops: 5.3, cpu_mhz: 3200}
- {name: Apple M1, bandwidth_gb_s: 68, gpu_tflops: 2.6, cpu_mhz: 3200}
- {name: Apple M2 Ultra, bandwidth_gb_s: 800, gpu_tflops: 27.2, cpu_mhz: 3500}
- {name: Apple M2 Max, bandwidth_gb_s: 400, gpu_tflops: 13.6, cpu_mhz: 3500}
- {name: Apple M2 Pro, bandwidth_gb_s: 200, gpu_tflops: 6.8, cpu_mhz: 3500}
- {name: Apple M2, bandwidth_gb_s: 100, gpu_tflops: 3.6, cpu_mhz: 3500}
- {name: Apple M3 Ultra, bandwidth_gb_s: 819, gpu_tflops: 28.3, cpu_mhz: 4050}
- {name: Apple M3 Max 14-core, pattern: Apple M3 Max, most_cores: 14, bandwidth_gb_s: 300, gpu_tflops: 10.6, cpu_mhz: 4050}
- {name: Apple M3 Max, bandwidth_gb_s: 400, gpu_tflops: 14.1, cpu_mhz: 4050}
- {name: Apple M3 Pro, bandwidth_gb_s: 150, gpu_tflops: 6.4, cpu_mhz: 4050}
- {name: Apple M3, bandwidth_gb_s: 100, gpu_tflops: 3.5, cpu_mhz: 4050}
- {name: Apple M4 Max 14-core, pattern: Apple M4 Max, most_cores: 14, bandwidth_gb_s: 410, gpu_tflops: 12.9, cpu_mhz: 4400}
- {name: Apple M4 Max, bandwidth_gb_s: 546, gpu_tflops: 16.2, cpu_mhz: 4400}
- {name: Apple M4 Pro 12-core, pattern: Apple M4 Pro, most_cores: 12, bandwidth_gb_s: 273, gpu_tflops: 6.5, cpu_mhz: 4400}
- {name: Apple M4 Pro, bandwidth_gb_s: 273, gpu_tflops: 8.1, cpu_mhz: 4400}
- {name: Apple M4, bandwidth_gb_s: 120, gpu_tflops: 4.0, cpu_mhz: 4400}
- {name: Apple M5 Max, bandwidth_gb_s: 614, gpu_tflops: 16.6, cpu_mhz: 4600}
- {name: Apple M5 Pro, bandwidth_gb_s: 307, gpu_tflops: 8.3, cpu_mhz: 4600}
- {name: Apple M5, pattern: Apple M5$, bandwidth_gb_s: 153, gpu_tflops: 4.2, cpu_mhz: 4600}

# Other x86 processors take whatever memory they are given, so theirs is measured.
- {name: Strix Halo, pattern: 'Ryzen AI Max|Radeon.{0,5}80\d0S|GFX1151|STRIX.HALO', bandwidth_gb_s: 256, gpu_tflops: 14.8, cpu_mhz: 4500}
- {name: Ryzen AI 300, pattern: 'Ryzen AI [579] (HX )?(PRO )?3\d\d', bandwidth_gb_s: 89.6, cpu_mhz: 4000}
- {name: Intel N100, pattern: '\bN(95|97|100|150|200)\b', bandwidth_gb_s: 25.6, cpu_mhz: 2900}

gpus:
- {name: RTX 3050 Laptop, pattern: RTX 3050.* Laptop, bandwidth_gb_s: 192, gpu_tflops: 6.5}
- {name: RTX 3060 Laptop, bandwidth_gb_s: 336, gpu_tflops: 11.5}
- {name: RTX 3070 Laptop, pattern: RTX 3070.* Laptop, bandwidth_gb_s: 448, gpu_tflops: 16.3}
- {name: RTX 3080 Laptop, pattern: RTX 3080.* Laptop, bandwidth_gb_s: 448, gpu_tflops: 19}
- {name: RTX 4050 Laptop, bandwidth_gb_s: 192, gpu_tflops: 11}
- {name: RTX 4060 Laptop, bandwidth_gb_s: 256, gpu_tflops: 13.5}
- {name: RTX 4070 Laptop, bandwidth_gb_s: 256, gpu_tflops: 18}
- {name: RTX 4080 Laptop, bandwidth_gb_s: 432, gpu_tflops: 29}
- {name: RTX 4090 Laptop, bandwidth_gb_s: 576, gpu_tflops: 36}
- {name: RTX 5050 Laptop, bandwidth_gb_s: 384, gpu_tflops: 12}
- {name: RTX 5060 Laptop, bandwidth_gb_s: 384, gpu_tflops: 15}
- {name: RTX 5070 Laptop, bandwidth_gb_s: 384, gpu_tflops: 20}
- {name: RTX 5070 Ti Laptop, bandwidth_gb_s: 672, gpu_tflops: 25}
- {name: RTX 5080 Laptop, bandwidth_gb_s: 896, gpu_tflops: 32}
- {name: RTX 5090 Laptop, bandwidth_gb_s: 896, gpu_tflops: 40}
- {name: RTX 2060, bandwidth_gb_s: 336, gpu_tflops: 6.5}
- {name: RTX 2070, bandwidth_gb_s: 448, gpu_tflops: 7.5}
- {name: RTX 2080 Ti, bandwidth_gb_s: 616, gpu_tflops: 13.4}
- {name: RTX 2080, bandwidth_gb_s: 448, gpu_tflops: 10.1}
- {name: RTX 3050, bandwidth_gb_s: 224, gpu_tflops: 9.1}
- {name: RTX 3060 Ti, bandwidth_gb_s: 448, gpu_tflops: 16.2}
- {name: RTX 3060, bandwidth_gb_s: 360, gpu_tflops: 12.7}
- {name: RTX 3070 Ti, bandwidth_gb_s: 608, gpu_tflops: 21.7}
- {name: RTX 3070, bandwidth_gb_s: 448, gpu_tflops: 20.3}
- {name: RTX 3080 Ti, bandwidth_gb_s: 912, gpu_tflops: 34.1}
- {name: RTX 3080, bandwidth_gb_s: 760, gpu_tflops: 29.8}
- {name: RTX 3090 Ti, bandwidth_gb_s: 1008, gpu_tflops: 40}
- {name: RTX 3090, bandwidth_gb_s: 936, gpu_tflops: 35.6}
- {name: RTX 4060 Ti, bandwidth_gb_s: 288, gpu_tflops: 22.1}
- {name: RTX 4060, bandwidth_gb_s: 272, gpu_tflops: 15.1}
- {name: RTX 4070 Ti Super, bandwidth_gb_s: 672, gpu_tflops: 44.1}
- {name: RTX 4070 Ti, bandwidth_gb_s: 504, gpu_tflops: 40.1}
- {name: RTX 4070, bandwidth_gb_s: 504, gpu_tflops: 29.1}
- {name: RTX 4080, bandwidth_gb_s: 717, gpu_tflops: 48.7}
- {name: RTX 4090, bandwidth_gb_s: 1008, gpu_tflops: 82.6}
- {name: RTX 5060 Ti, bandwidth_gb_s: 448, gpu_tflops: 23.7}
- {name: RTX 5060, bandwidth_gb_s: 448, gpu_tflops: 19.2}
- {name: RTX 5070 Ti, bandwidth_gb_s: 896, gpu_tflops: 43.9}
- {name: RTX 5070, bandwidth_gb_s: 672, gpu_tflops: 30.9}
- {name: RTX 5080, bandwidth_gb_s: 960, gpu_tflops: 56.3}
- {name: RTX 5090, bandwidth_gb_s: 1792, gpu_tflops: 104.8}
- {name: RTX A400, bandwidth_gb_s: 96, gpu_tflops: 2.7}
- {name: RTX A4000, pattern: RTX A4000$, bandwidth_gb_s: 448, gpu_tflops: 19.2}
- {name: RTX A6000, bandwidth_gb_s: 768, gpu_tflops: 38.7}
- {name: RTX 4000 Ada, pattern: 'RTX 4000 Ada(?!.*Laptop)', bandwidth_gb_s: 360, gpu_tflops: 26.7}
- {name: RTX 5000 Ada, pattern: 'RTX 5000 Ada(?!.*Laptop)', bandwidth_gb_s: 576, gpu_tflops: 65.3}
- {name: RTX 6000 Ada, bandwidth_gb_s: 960, gpu_tflops: 91.1}
- {name: RX 6500 XT, bandwidth_gb_s: 144, gpu_tflops: 5.8}
- {name: RX 6700 XT, bandwidth_gb_s: 384, gpu_tflops: 13.2}
- {name: RX 7600, bandwidth_gb_s: 288, gpu_tflops: 10.9}
- {name: RX 7800 XT, bandwidth_gb_s: 624, gpu_tflops: 18.7}
- {name: RX 7900 XTX, bandwidth_gb_s: 960, gpu_tflops: 30.7}
- {name: RX 7900 XT, bandwidth_gb_s: 800, gpu_tflops: 25.8}
- {name: RX 9060 XT, bandwidth_gb_s: 320, gpu_tflops: 12.8}
- {name: RX 9070 XT, bandwidth_gb_s: 640, gpu_tflops: 24.3}
- {name: Radeon Pro W7700, bandwidth_gb_s: 576, gpu_tflops: 14.2}
- {name: Radeon AI Pro R9700, bandwidth_gb_s: 640, gpu_tflops: 23.9}
- {name: Arc A750, pattern: 'Arc.{0,5}A750\b', bandwidth_gb_s: 512, gpu_tflops: 17.2}
- {name: Arc A770, pattern: 'Arc.{0,5}A770\b', bandwidth_gb_s: 560, gpu_tflops: 19.7}
- {name: Arc B580, pattern: 'Arc.{0,5}B580\b', bandwidth_gb_s: 456, gpu_tflops: 13.7}
