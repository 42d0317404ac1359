"""How quick and how true a ranking of models is. Usage: python -m benchmarks.choosing [speed] [accuracy]

speed ranks 500 different files: the catalogue's, and made-up shapes from 0.2B to 35B. Its peer is a loop
that plans and predicts the same rows in full, as `plan`, `predict` and `capacity --predicted` do.
accuracy compares rows with those full predictions, in random set-ups.
"""

import dataclasses
import multiprocessing
import random
import sys
import time
from statistics import median

from benchmarks.bench import judge, scratch_home
from edge_tuner.app.models.offers.offline import offline_offers
from edge_tuner.app.models.ranking.grounds import Grounds
from edge_tuner.app.models.ranking.ranker import rank_models
from edge_tuner.app.models.ranking.rows import Standing
from edge_tuner.app.models.ranking.taking import take_model
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.app.tuning.arranger import SetupArranger
from edge_tuner.app.tuning.calibrations import CalibrationStatus
from edge_tuner.app.tuning.capacity import current_of
from edge_tuner.app.tuning.one_user import one_user_tokens_per_s
from edge_tuner.cli.options import LoadOptions, PlanOptions
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.machine.local import LOCAL
from edge_tuner.results.summaries.percentiles import percentile
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import WITHIN_TARGETS
from edge_tuner.search.capacity import USER_COUNTS, predicted_capacity, with_answer
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.rig import StopFlag
from edge_tuner.storage.devices import bundled_devices
from tests.support.gguf_models import profile_of, qwen3

ROWS = 500
START = "qwen2.5-0.5b-instruct-q4_k_m"
# The last device holds every row, so every row is simulated.
TIMED = [
    ("jetson-orin-nano-8gb", None),
    ("jetson-orin-nano-8gb", "chat"),
    ("nvidia-laptop-8gb", None),
    ("dgx-spark", None),
    ("dgx-spark", "chat"),
]
REPEATS = 3
PEER_SHARE = 10  # The peer is timed on every tenth row.
CASES = 300
SEED = 1


def chat_offers():
    return [offer for offer in offline_offers(LOCAL).offers if offer.model.task == CHAT]


def many_offers():
    offers = chat_offers()[:ROWS]
    shapes = [(layers, width) for layers in range(16, 65) for width in range(768, 6145, 256)]
    random.Random(0).shuffle(shapes)
    for layers, width in shapes[: ROWS - len(offers)]:
        name = f"made-up-{layers}x{width}"
        described = qwen3(layers, width, heads=width // 256 * 2, kv_heads=2, vocabulary=151_936)
        offers.append(ModelOffer(reference=name, model=profile_of(described, name), title=name, family=name))
    return offers


def in_full(setup):
    """Returns one user's speed, the workload's summary, and the users, from the full simulation."""
    summary = predict(setup.project, setup.plan, workload_of(setup))
    arranger = SetupArranger(setup, StopFlag())
    capacity = with_answer(predicted_capacity(arranger, current_of(arranger, setup), {"": Speeds()}))
    return one_user_tokens_per_s(setup, CalibrationStatus()).likely, summary, capacity.users


def time_case(device, workload):
    """It runs in a process of its own, so that nothing is cached from an earlier ranking."""
    offers = many_offers()
    setup = build_setup(PlanOptions(device=device, model=START), LoadOptions(workload=workload))
    began = time.perf_counter()
    ranking = rank_models(setup, offers, Grounds())
    ours_s = time.perf_counter() - began
    assert len(ranking.rows) == ROWS
    began = time.perf_counter()
    for offer in offers[::PEER_SHARE]:
        taken = take_model(setup, offer).setup
        if taken.fits:
            in_full(taken)
    return ours_s, PEER_SHARE * (time.perf_counter() - began), sum(row.fit.fits for row in ranking.rows)


def speed():
    print("| Device | Workload | Rows that fit | Ranking | Full predictions | Ratio |")
    slowest_s = 0
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for device, workload in TIMED:
            runs = [pool.apply(time_case, (device, workload)) for _ in range(REPEATS)]
            ours_s, peer_s, fitting = map(median, zip(*runs, strict=True))
            slowest_s = max(slowest_s, ours_s)
            cells = device, workload or "default", fitting, f"{ours_s:.2f} s", f"{peer_s:.1f} s"
            print("|", " | ".join(map(str, cells)), f"| {ours_s / peer_s:.3f} |", flush=True)
    return judge(f"The slowest ranking of {ROWS} rows", slowest_s, 1, "s")


def random_setup(chance):
    settings = [f"max_num_seqs={chance.choice((1, 2, 2, 4, 8))}"]
    if chance.random() < 0.2:
        settings.append("prefix_cache_bytes=512M")
    plan = PlanOptions(
        device=chance.choice(list(bundled_devices())),
        model=START,
        engine=chance.choice((None, None, None, "ollama")),
        engines=chance.choice(("1", "1", "1", "2")),
        settings=settings,
    )
    targets = [
        f"ttfb_ms={chance.choice((300, 500, 1000, 3000))}",
        f"tpot_ms={chance.choice((0, 0, 50, 150))}",
    ]
    workload = chance.choice((None, None, "chat", "long-prompts", "voice-assistant", "voice-commands"))
    load = LoadOptions(workload=workload, target=targets, seed=str(chance.randrange(1000)))
    if not workload:
        lengths = {"input_tokens": chance.randint(16, 600), "output_tokens": chance.randint(8, 200)}
        load = dataclasses.replace(load, **{key: str(tokens) for key, tokens in lengths.items()})
    if chance.random() < 0.5:
        load = dataclasses.replace(load, rate=f"{10 ** chance.uniform(-1.5, 0.3):.3f}")
    return build_setup(plan, load)


def compared_cases(count, seed):
    """Yields a row with the full prediction of it.

    Most models are hopeless on most devices, so only one in five is kept of the rows that hold no user.
    """
    chance = random.Random(seed)
    offers = chat_offers()
    while count:
        setup = random_setup(chance)
        # Rows learn from each other, so the few that are compared are ranked among many.
        for row in chance.sample(rank_models(setup, chance.sample(offers, 30), Grounds()).rows, 5):
            if count and row.standing < Standing.UNSUITED:
                taken = take_model(setup, row.offer).setup
                rate, summary, users = in_full(taken)
                if users or row.users.value or chance.random() < 0.2:
                    count -= 1
                    yield row, rate, summary, users, taken


def accuracy(count=CASES, seed=SEED):
    rates, waits, steps, verdicts = [], [], [], []
    ladder = (0, *USER_COUNTS)
    for row, rate, summary, users, _ in compared_cases(count, seed):
        rates.append(abs(row.tokens_per_s.value / rate - 1))
        if row.ttfb_ms and summary.ttfb_ms.p50:
            waits.append(abs(row.ttfb_ms.value / summary.ttfb_ms.p50 - 1))
        steps.append((ladder.index(row.users.value) - ladder.index(users), users))
        holds = summary.attainment >= WITHIN_TARGETS and summary.requests.completed == summary.requests.total
        verdicts.append(holds == (row.standing == Standing.MEETS_TARGETS))
    for name, errors in (("One user's speed", rates), ("TTFB p50", waits)):
        ordered = sorted(errors)
        cells = (f"p{percent} {percentile(ordered, percent):.1%}" for percent in (50, 95, 99, 100))
        print(f"{name}, error: {', '.join(cells)}")
    print(f"Meets the targets: the same in {sum(verdicts)} of {count}")
    off = [abs(step) for step, _ in steps]
    print(
        f"Users: the same in {off.count(0)} of {count}, one count apart in {off.count(1)}, "
        f"and at most {max(off)} apart. {sum(step > 0 for step, _ in steps)} were too high. "
        f"{sum(bool(users) for _, users in steps)} of the cases hold a user or more."
    )
    return judge("Rows whose users differ", 100 * (1 - off.count(0) / count), 10, "%")


if __name__ == "__main__":
    with scratch_home():
        parts = {"speed": speed, "accuracy": accuracy}
        met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(met))
