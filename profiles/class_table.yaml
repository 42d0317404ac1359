# The constants of each hardware class, as the vLLM-Omni edge work sets them.
# A project stores its own edits; docs/settings.md explains each constant.
format: 1
classes:
  cuda_discrete:
    max_num_seqs: 4
    max_model_len_stage0: 4096
    max_model_len_stage1: 65536
    headroom_bytes: 2 GiB
    kv_fraction_stage0: 0.7
    chunk_min_frames: 2
    chunk_safety_margin_ms: 50
    enforce_eager_stage0: false
    enforce_eager_stage1: false
    small_vram_bytes: 8 GiB
    read_bw_bytes_per_s: 2 GB/s
  jetson:
    max_num_seqs: 2
    max_model_len_stage0: 2048
    max_model_len_stage1: 32768
    headroom_bytes: 3 GiB
    kv_fraction_stage0: 0.7
    chunk_min_frames: 2
    chunk_safety_margin_ms: 80
    enforce_eager_stage0: false
    enforce_eager_stage1: true
    small_vram_bytes: 16 GiB
    read_bw_bytes_per_s: 0.8 GB/s
  x86_cpu:
    max_num_seqs: 2
    max_model_len_stage0: 2048
    max_model_len_stage1: 16384
    headroom_bytes: 2 GiB
    kv_fraction_stage0: 0.7
    chunk_min_frames: 2
    chunk_safety_margin_ms: 120
    enforce_eager_stage0: true
    enforce_eager_stage1: true
    small_vram_bytes: 0
    read_bw_bytes_per_s: 1 GB/s
  arm64_cpu:
    max_num_seqs: 1
    max_model_len_stage0: 2048
    max_model_len_stage1: 16384
    headroom_bytes: 1 GiB
    kv_fraction_stage0: 0.7
    chunk_min_frames: 3
    chunk_safety_margin_ms: 160
    enforce_eager_stage0: true
    enforce_eager_stage1: true
    small_vram_bytes: 0
    read_bw_bytes_per_s: 0.4 GB/s
  npu_phone:
    max_num_seqs: 1
    max_model_len_stage0: 2048
    max_model_len_stage1: 16384
    headroom_bytes: 1 GiB
    kv_fraction_stage0: 0.7
    chunk_min_frames: 4
    chunk_safety_margin_ms: 200
    enforce_eager_stage0: true
    enforce_eager_stage1: true
    small_vram_bytes: 0
    read_bw_bytes_per_s: 0.3 GB/s
