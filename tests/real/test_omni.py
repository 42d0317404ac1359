"""Speech exports, through vLLM-Omni's own loader. It ignores many mistakes, so the values are checked."""

import json
import subprocess

import pytest

from edge_tuner.deploy.native import write_native
from edge_tuner.schema.units import GIB, format_cpus
from tests.support.builders import SPEECH, cpu_device, gpu_device, hybrid_laptop, jetson, setup_for

pytestmark = pytest.mark.engines

DEVICES = [
    gpu_device(24 * GIB),
    jetson(32 * GIB),
    hybrid_laptop(),
    cpu_device(arch="aarch64"),
    cpu_device(accelerator="npu:qualcomm"),
]


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.hardware_class)
def test_the_planned_values_arrive(engines, shared, tmp_path, device):
    setup = setup_for(device, SPEECH, max_num_seqs=3)
    (path,) = write_native(setup.plan, setup.specs(), tmp_path)
    loader = [
        engines / "vllm/bin/python",
        shared / "tools/omni_loader.py",
        next(engines.glob("vllm_omni-*.whl")),
    ]
    resolved = json.loads(
        subprocess.check_output([*loader, path, "cuda" if device.cuda else "cpu"]).splitlines()[-1]
    )
    for planned, stage in zip(setup.plan.engines[0].stages, resolved["stages"], strict=True):
        assert (stage["dtype"], stage["seqs"], stage["len"]) == (planned.dtype, 3, planned.max_model_len)
        assert (stage["eager"], stage["kv"], stage["v2"]) == (
            planned.enforce_eager,
            planned.kv_cache_memory_bytes,
            device.cuda,
        )
        assert stage["batched"] == (planned.max_num_batched_tokens or 512)
        if device.cuda:
            assert (stage["devices"], stage["util"]) == ("0", planned.gpu_memory_utilization)
        else:
            assert (stage["devices"], stage["env"]) == (
                "cpu",
                {"VLLM_CPU_OMP_THREADS_BIND": format_cpus(planned.cpus)},
            )
