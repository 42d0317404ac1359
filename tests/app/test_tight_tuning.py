from edge_tuner.app.tuning.arranger import SetupArranger
from edge_tuner.schema.units import GIB
from edge_tuner.search.rig import StopFlag
from tests.support.builders import cpu_device, plan_for, setup_for

ONE_ENGINE = plan_for(cpu_device(), max_num_seqs=1).predicted_bytes


def rig_for(ram, *, calibrating=False, **values):
    return SetupArranger(setup_for(cpu_device(ram=ram), **values), StopFlag(), calibrating=calibrating)


def test_the_tuner_does_not_wander_into_a_tight_set_up():
    ram = 2 * ONE_ENGINE + GIB
    assert plan_for(cpu_device(ram=ram), engines=2).tight
    assert rig_for(ram).arrange({"engines": 2}) is None
    assert rig_for(ram, calibrating=True).arrange({"engines": 2}) is None


def test_a_tight_start_is_tuned_but_gets_no_tighter():
    ram = 2 * ONE_ENGINE + GIB
    rig = rig_for(ram, engines=2)
    assert rig.arrange({}).plan.tight
    assert rig.arrange({"cpu_share_engine0": 0.75}).plan.tight
    assert not rig.arrange({"engines": 1}).plan.tight
    assert plan_for(cpu_device(ram=ram), engines=2, max_num_batched_tokens=4096).tight
    assert rig.arrange({"max_num_batched_tokens": 4096}) is None


def test_a_tight_start_is_calibrated_with_the_settings_that_the_probes_need():
    rig = rig_for(ONE_ENGINE + GIB, calibrating=True, max_model_len_stage0=256)
    assert rig.arrange({"max_model_len_stage0": 2048}).plan.tight
