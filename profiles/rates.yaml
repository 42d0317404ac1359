# Written by `python -m benchmarks.published.fit`. See docs/rough-predictions.md.
fitted_chip_spread:
  prompt: 1.71
  decoding: 1.53
other_chip_spread:
  prompt: 1.78
  decoding: 1.9
levels:
  all:
    bandwidth: 0.909
    narrow: 0.221
    wide: 0.889
    narrow_attention: 1.11
    wide_attention: 0.253
    wide_experts: 0.522
    layer_us: 196.0
  cpu-arm:
    bandwidth: 0.954
    narrow: 1.08
    wide: 0.774
    narrow_attention: 1.0
    wide_attention: 0.983
    wide_experts: 0.963
    layer_us: 1.41
  Raspberry Pi 4 on cpu-arm:
    bandwidth: 0.997
    narrow: 0.908
    wide: 0.994
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.01
  Raspberry Pi 5 on cpu-arm:
    bandwidth: 0.997
    narrow: 1.32
    wide: 1.08
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 0.998
    layer_us: 0.947
  CIX P1 on cpu-arm:
    bandwidth: 0.991
    narrow: 0.874
    wide: 0.971
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.03
  RK3588 on cpu-arm:
    bandwidth: 0.997
    narrow: 0.962
    wide: 0.917
    narrow_attention: 1.0
    wide_attention: 0.999
    wide_experts: 1.0
    layer_us: 1.1
  llamacpp on cpu-arm:
    bandwidth: 0.968
    narrow: 1.05
    wide: 0.975
    narrow_attention: 1.0
    wide_attention: 0.999
    wide_experts: 0.998
    layer_us: 1.35
  ollama on cpu-arm:
    bandwidth: 1.02
    narrow: 0.976
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.941
  cpu-x86:
    bandwidth: 1.02
    narrow: 1.29
    wide: 0.712
    narrow_attention: 1.0
    wide_attention: 0.992
    wide_experts: 1.0
    layer_us: 0.994
  Ryzen AI 300 on cpu-x86:
    bandwidth: 1.02
    narrow: 1.14
    wide: 1.01
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.985
  Strix Halo on cpu-x86:
    bandwidth: 0.989
    narrow: 0.845
    wide: 0.995
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
  Intel N100 on cpu-x86:
    bandwidth: 0.987
    narrow: 0.972
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.0
  llamacpp on cpu-x86:
    bandwidth: 1.01
    narrow: 1.29
    wide: 0.971
    narrow_attention: 1.0
    wide_attention: 0.999
    wide_experts: 1.0
    layer_us: 0.981
  ollama on cpu-x86:
    bandwidth: 0.996
    narrow: 0.842
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
  cuda:
    bandwidth: 1.02
    narrow: 0.545
    wide: 1.62
    narrow_attention: 1.29
    wide_attention: 0.994
    wide_experts: 1.22
    layer_us: 0.583
  Jetson Orin NX 16GB on cuda:
    bandwidth: 0.944
    narrow: 0.918
    wide: 0.997
    narrow_attention: 0.998
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.27
  RTX 3060 on cuda:
    bandwidth: 1.03
    narrow: 1.06
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.969
  RTX 3080 on cuda:
    bandwidth: 1.0
    narrow: 1.01
    wide: 1.2
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.995
  RTX 3090 on cuda:
    bandwidth: 0.952
    narrow: 0.941
    wide: 1.17
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.05
  RTX 4080 on cuda:
    bandwidth: 0.988
    narrow: 0.981
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.04
  RTX 4090 on cuda:
    bandwidth: 1.0
    narrow: 0.998
    wide: 0.983
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.02
  Jetson AGX Orin 64GB on cuda:
    bandwidth: 1.01
    narrow: 0.987
    wide: 1.0
    narrow_attention: 0.998
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.97
  Jetson Orin Nano 8GB on cuda:
    bandwidth: 1.01
    narrow: 0.718
    wide: 0.977
    narrow_attention: 1.02
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.741
  RTX A4000 on cuda:
    bandwidth: 0.979
    narrow: 0.969
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.0
  GB10 on cuda:
    bandwidth: 0.967
    narrow: 1.01
    wide: 0.756
    narrow_attention: 1.0
    wide_attention: 0.996
    wide_experts: 1.01
    layer_us: 1.01
  RTX 4060 Laptop on cuda:
    bandwidth: 1.05
    narrow: 1.13
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.968
  RTX 4070 Ti Super on cuda:
    bandwidth: 0.996
    narrow: 0.993
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.01
  Jetson T4000 on cuda:
    bandwidth: 1.04
    narrow: 1.17
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.911
  Jetson AGX Thor on cuda:
    bandwidth: 1.07
    narrow: 1.17
    wide: 0.997
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.997
  RTX 3080 Ti on cuda:
    bandwidth: 0.984
    narrow: 0.968
    wide: 1.07
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.978
  llamacpp on cuda:
    bandwidth: 0.938
    narrow: 0.951
    wide: 1.04
    narrow_attention: 1.07
    wide_attention: 1.0
    wide_experts: 1.01
    layer_us: 0.615
  ollama on cuda:
    bandwidth: 1.03
    narrow: 0.603
    wide: 0.997
    narrow_attention: 1.2
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.759
  vllm on cuda:
    bandwidth: 1.04
    narrow: 1.43
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.47
  metal:
    bandwidth: 1.03
    narrow: 1.07
    wide: 0.814
    narrow_attention: 0.789
    wide_attention: 1.05
    wide_experts: 1.29
    layer_us: 1.53
  Apple M1 on metal:
    bandwidth: 0.936
    narrow: 0.964
    wide: 0.745
    narrow_attention: 1.0
    wide_attention: 0.998
    wide_experts: 1.0
    layer_us: 1.03
  Apple M3 on metal:
    bandwidth: 1.03
    narrow: 1.02
    wide: 1.02
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.981
  Apple M4 on metal:
    bandwidth: 1.0
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.997
  Apple M1 Max on metal:
    bandwidth: 0.96
    narrow: 0.981
    wide: 0.8
    narrow_attention: 1.0
    wide_attention: 0.998
    wide_experts: 1.0
    layer_us: 1.4
  Apple M2 Max on metal:
    bandwidth: 1.03
    narrow: 1.02
    wide: 0.982
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.908
  Apple M3 Max on metal:
    bandwidth: 1.0
    narrow: 0.983
    wide: 1.07
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.05
  Apple M4 Max on metal:
    bandwidth: 1.01
    narrow: 1.03
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.908
  Apple M1 Pro on metal:
    bandwidth: 1.02
    narrow: 1.04
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.95
  Apple M3 Pro on metal:
    bandwidth: 1.01
    narrow: 1.01
    wide: 1.03
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.981
  Apple M4 Pro on metal:
    bandwidth: 1.02
    narrow: 1.04
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.933
  Apple M2 Ultra on metal:
    bandwidth: 1.0
    narrow: 0.933
    wide: 1.31
    narrow_attention: 0.986
    wide_attention: 1.01
    wide_experts: 1.02
    layer_us: 1.06
  Apple M3 Ultra on metal:
    bandwidth: 0.999
    narrow: 0.999
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.983
  llamacpp on metal:
    bandwidth: 0.982
    narrow: 0.936
    wide: 0.984
    narrow_attention: 0.789
    wide_attention: 1.0
    wide_experts: 1.02
    layer_us: 1.0
  ollama on metal:
    bandwidth: 1.03
    narrow: 1.09
    wide: 0.999
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.34
  rocm:
    bandwidth: 0.981
    narrow: 0.913
    wide: 1.37
    narrow_attention: 0.998
    wide_attention: 0.856
    wide_experts: 0.623
    layer_us: 1.28
  Strix Halo on rocm:
    bandwidth: 0.993
    narrow: 0.988
    wide: 1.06
    narrow_attention: 1.0
    wide_attention: 0.99
    wide_experts: 0.971
    layer_us: 1.06
  llamacpp on rocm:
    bandwidth: 0.995
    narrow: 0.971
    wide: 1.03
    narrow_attention: 0.998
    wide_attention: 0.99
    wide_experts: 0.971
    layer_us: 1.19
  vulkan:
    bandwidth: 1.05
    narrow: 1.16
    wide: 0.953
    narrow_attention: 0.999
    wide_attention: 0.924
    wide_experts: 0.958
    layer_us: 0.957
  RTX 3060 on vulkan:
    bandwidth: 1.06
    narrow: 1.03
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.733
  RTX 4090 on vulkan:
    bandwidth: 1.02
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.825
  RX 7600 on vulkan:
    bandwidth: 0.975
    narrow: 0.99
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.26
  RTX A4000 on vulkan:
    bandwidth: 1.04
    narrow: 1.01
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.734
  Arc B580 on vulkan:
    bandwidth: 0.983
    narrow: 0.989
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.27
  Strix Halo on vulkan:
    bandwidth: 0.916
    narrow: 0.991
    wide: 1.2
    narrow_attention: 1.0
    wide_attention: 0.997
    wide_experts: 0.997
    layer_us: 1.06
  Radeon AI Pro R9700 on vulkan:
    bandwidth: 1.05
    narrow: 1.02
    wide: 0.822
    narrow_attention: 1.0
    wide_attention: 0.998
    wide_experts: 1.0
    layer_us: 1.03
  RTX 3080 Ti on vulkan:
    bandwidth: 1.01
    narrow: 1.01
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.802
  Radeon Pro W7700 on vulkan:
    bandwidth: 0.986
    narrow: 0.986
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.32
  RX 6700 XT on vulkan:
    bandwidth: 0.979
    narrow: 0.99
    wide: 0.998
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 1.29
  RX 9070 XT on vulkan:
    bandwidth: 1.0
    narrow: 1.0
    wide: 1.0
    narrow_attention: 1.0
    wide_attention: 1.0
    wide_experts: 1.0
    layer_us: 0.931
  llamacpp on vulkan:
    bandwidth: 1.01
    narrow: 1.05
    wide: 0.996
    narrow_attention: 0.999
    wide_attention: 0.995
    wide_experts: 0.997
    layer_us: 0.97
