# Written by `python -m benchmarks.published.fit`. See docs/rough-predictions.md.
fitted_chip_spread:
  prompt: 1.79
  decoding: 1.55
other_chip_spread:
  prompt: 2.51
  decoding: 1.99
levels:
  all:
    bandwidth: 0.894
    narrow: 0.241
    wide: 0.907
    narrow_attention: 0.815
    wide_attention: 0.292
    wide_experts: 0.519
    layer_us: 175.0
    state: 0.0734
  cpu-arm:
    bandwidth: 0.937
    narrow: 1.32
    wide: 0.818
    narrow_attention: 0.473
    wide_attention: 0.779
    wide_experts: 0.951
    layer_us: 1.06
    state: 0.168
  Raspberry Pi 4 on cpu-arm:
    bandwidth: 0.994
    narrow: 0.832
    wide: 0.99
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.01
    state: 1.0
  Raspberry Pi 5 on cpu-arm:
    bandwidth: 1.03
    narrow: 1.19
    wide: 1.01
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 0.997
    layer_us: 0.968
    state: 0.991
  CIX P1 on cpu-arm:
    bandwidth: 0.966
    narrow: 0.78
    wide: 0.898
    narrow_attention: 0.99
    wide_attention: 0.996
    wide_experts: 1.0
    layer_us: 1.13
    state: 1.0
  RK3588 on cpu-arm:
    bandwidth: 1.03
    narrow: 1.13
    wide: 0.934
    narrow_attention: 1.0
    wide_attention: 0.999
    wide_experts: 1.0
    layer_us: 0.954
    state: 0.978
  llamacpp on cpu-arm:
    bandwidth: 0.97
    narrow: 1.33
    wide: 0.982
    narrow_attention: 0.949
    wide_attention: 0.998
    wide_experts: 0.997
    layer_us: 1.07
    state: 0.881
  ollama on cpu-arm:
    bandwidth: 1.01
    narrow: 0.823
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.978
    state: 1.0
  cpu-x86:
    bandwidth: 1.0
    narrow: 1.27
    wide: 0.749
    narrow_attention: 0.455
    wide_attention: 1.72
    wide_experts: 1.0
    layer_us: 0.987
    state: 1.0
  Ryzen AI 300 on cpu-x86:
    bandwidth: 1.02
    narrow: 1.12
    wide: 1.01
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.988
    state: 1.0
  Strix Halo on cpu-x86:
    bandwidth: 0.986
    narrow: 0.833
    wide: 0.995
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
    state: 1.0
  Intel N100 on cpu-x86:
    bandwidth: 0.992
    narrow: 0.985
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.0
    state: 1.0
  llamacpp on cpu-x86:
    bandwidth: 1.0
    narrow: 1.33
    wide: 0.976
    narrow_attention: 0.946
    wide_attention: 1.01
    wide_experts: 1.0
    layer_us: 0.971
    state: 1.0
  ollama on cpu-x86:
    bandwidth: 0.997
    narrow: 0.811
    wide: 1.0
    narrow_attention: 0.999
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
    state: 1.0
  cuda:
    bandwidth: 1.02
    narrow: 0.523
    wide: 1.57
    narrow_attention: 1.42
    wide_attention: 0.994
    wide_experts: 1.22
    layer_us: 0.628
    state: 2.09
  Jetson Orin NX 16GB on cuda:
    bandwidth: 0.942
    narrow: 0.957
    wide: 0.997
    narrow_attention: 0.998
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.28
    state: 1.01
  RTX 3060 on cuda:
    bandwidth: 1.03
    narrow: 1.05
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.973
    state: 1.0
  RTX 3080 on cuda:
    bandwidth: 1.0
    narrow: 1.01
    wide: 1.2
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.998
    state: 1.0
  RTX 3090 on cuda:
    bandwidth: 0.952
    narrow: 0.939
    wide: 1.17
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.06
    state: 1.0
  RTX 4080 on cuda:
    bandwidth: 0.986
    narrow: 0.979
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.04
    state: 1.0
  RTX 4090 on cuda:
    bandwidth: 1.0
    narrow: 0.997
    wide: 0.983
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
    state: 1.0
  Jetson AGX Orin 64GB on cuda:
    bandwidth: 1.01
    narrow: 1.01
    wide: 1.0
    narrow_attention: 0.998
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.965
    state: 1.01
  Jetson Orin Nano 8GB on cuda:
    bandwidth: 1.01
    narrow: 0.707
    wide: 0.976
    narrow_attention: 1.02
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.749
    state: 1.01
  RTX A4000 on cuda:
    bandwidth: 0.976
    narrow: 0.968
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.01
    state: 1.0
  GB10 on cuda:
    bandwidth: 0.97
    narrow: 1.01
    wide: 0.753
    narrow_attention: 1.0
    wide_attention: 0.997
    wide_experts: 1.01
    layer_us: 1.01
    state: 1.0
  RTX 4060 Laptop on cuda:
    bandwidth: 1.05
    narrow: 1.12
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.969
    state: 1.0
  RTX 4070 Ti Super on cuda:
    bandwidth: 0.994
    narrow: 0.991
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
    state: 1.0
  Jetson T4000 on cuda:
    bandwidth: 1.04
    narrow: 1.16
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.907
    state: 1.0
  Jetson AGX Thor on cuda:
    bandwidth: 1.07
    narrow: 1.14
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.982
    state: 0.989
  RTX 3080 Ti on cuda:
    bandwidth: 0.981
    narrow: 0.964
    wide: 1.07
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.985
    state: 1.0
  llamacpp on cuda:
    bandwidth: 0.943
    narrow: 0.937
    wide: 1.04
    narrow_attention: 1.09
    wide_attention: 1.0
    wide_experts: 1.01
    layer_us: 0.613
    state: 1.05
  ollama on cuda:
    bandwidth: 1.03
    narrow: 0.596
    wide: 0.996
    narrow_attention: 1.29
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.768
    state: 1.0
  vllm on cuda:
    bandwidth: 1.04
    narrow: 1.45
    wide: 0.999
    narrow_attention: 1.01
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.54
    state: 1.0
  metal:
    bandwidth: 1.04
    narrow: 0.98
    wide: 0.795
    narrow_attention: 0.763
    wide_attention: 0.979
    wide_experts: 1.33
    layer_us: 1.63
    state: 1.0
  Apple M1 on metal:
    bandwidth: 0.938
    narrow: 0.962
    wide: 0.746
    narrow_attention: 1.0
    wide_attention: 0.998
    wide_experts: 1.0
    layer_us: 1.03
    state: 1.0
  Apple M3 on metal:
    bandwidth: 1.03
    narrow: 1.02
    wide: 1.02
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.98
    state: 1.0
  Apple M4 on metal:
    bandwidth: 1.0
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.997
    state: 1.0
  Apple M1 Max on metal:
    bandwidth: 0.96
    narrow: 0.978
    wide: 0.801
    narrow_attention: 0.999
    wide_attention: 0.999
    wide_experts: 1.0
    layer_us: 1.41
    state: 1.0
  Apple M2 Max on metal:
    bandwidth: 1.03
    narrow: 1.02
    wide: 0.985
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.913
    state: 1.0
  Apple M3 Max on metal:
    bandwidth: 1.0
    narrow: 0.981
    wide: 1.07
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.05
    state: 1.0
  Apple M4 Max on metal:
    bandwidth: 1.01
    narrow: 1.03
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.913
    state: 1.0
  Apple M1 Pro on metal:
    bandwidth: 1.02
    narrow: 1.04
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.95
    state: 1.0
  Apple M3 Pro on metal:
    bandwidth: 1.01
    narrow: 1.01
    wide: 1.04
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.981
    state: 1.0
  Apple M4 Pro on metal:
    bandwidth: 1.02
    narrow: 1.04
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.934
    state: 1.0
  Apple M2 Ultra on metal:
    bandwidth: 1.0
    narrow: 0.923
    wide: 1.28
    narrow_attention: 0.984
    wide_attention: 1.0
    wide_experts: 1.02
    layer_us: 1.05
    state: 1.0
  Apple M3 Ultra on metal:
    bandwidth: 0.999
    narrow: 0.999
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.995
    state: 1.0
  llamacpp on metal:
    bandwidth: 0.985
    narrow: 0.911
    wide: 0.982
    narrow_attention: 0.763
    wide_attention: 0.999
    wide_experts: 1.02
    layer_us: 1.02
    state: 1.0
  ollama on metal:
    bandwidth: 1.03
    narrow: 1.09
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.38
    state: 1.0
  rocm:
    bandwidth: 0.988
    narrow: 0.917
    wide: 1.34
    narrow_attention: 0.997
    wide_attention: 0.877
    wide_experts: 0.62
    layer_us: 1.34
    state: 1.05
  Strix Halo on rocm:
    bandwidth: 0.996
    narrow: 0.989
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 0.992
    wide_experts: 0.971
    layer_us: 1.08
    state: 1.0
  llamacpp on rocm:
    bandwidth: 0.997
    narrow: 0.972
    wide: 1.02
    narrow_attention: 0.997
    wide_attention: 0.992
    wide_experts: 0.971
    layer_us: 1.23
    state: 1.0
  vulkan:
    bandwidth: 1.06
    narrow: 1.14
    wide: 0.931
    narrow_attention: 0.999
    wide_attention: 0.919
    wide_experts: 0.946
    layer_us: 1.02
    state: 0.995
  RTX 3060 on vulkan:
    bandwidth: 1.06
    narrow: 1.03
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.735
    state: 1.0
  RTX 4090 on vulkan:
    bandwidth: 1.02
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.825
    state: 1.0
  RX 7600 on vulkan:
    bandwidth: 0.974
    narrow: 0.991
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.26
    state: 1.0
  RTX A4000 on vulkan:
    bandwidth: 1.04
    narrow: 1.01
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.737
    state: 1.0
  Arc B580 on vulkan:
    bandwidth: 0.983
    narrow: 0.99
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.27
    state: 1.0
  Strix Halo on vulkan:
    bandwidth: 0.92
    narrow: 0.992
    wide: 1.21
    narrow_attention: 1.0
    wide_attention: 0.997
    wide_experts: 0.997
    layer_us: 1.06
    state: 1.0
  Radeon AI Pro R9700 on vulkan:
    bandwidth: 1.05
    narrow: 1.02
    wide: 0.817
    narrow_attention: 1.0
    wide_attention: 0.998
    wide_experts: 1.0
    layer_us: 1.04
    state: 1.0
  RTX 3080 Ti on vulkan:
    bandwidth: 1.01
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.8
    state: 1.0
  Radeon Pro W7700 on vulkan:
    bandwidth: 0.986
    narrow: 0.988
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.32
    state: 1.0
  RX 6700 XT on vulkan:
    bandwidth: 0.979
    narrow: 0.991
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.29
    state: 1.0
  RX 9070 XT on vulkan:
    bandwidth: 1.0
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.937
    state: 1.0
  llamacpp on vulkan:
    bandwidth: 1.02
    narrow: 1.04
    wide: 0.994
    narrow_attention: 0.999
    wide_attention: 0.995
    wide_experts: 0.997
    layer_us: 1.01
    state: 1.0
