"""What a placement adds to `predict`, and what `scale` costs, as multiples of a plain prediction.

    python benchmarks/scaling.py

Times are CPU times in this process, the best of several rounds, with warm caches.
"""

import time
import timeit

import numpy as np

from cotenant import Job, Predictor
from cotenant.predictor import engine_of

JOB = {"model": "resnet50", "batch_size": 64, "precision": "amp_fp16"}
PLACEMENTS = [[1], [2], [4], *([4] * nodes for nodes in range(2, 15))]
OBSERVATIONS = [
    {"placement": placement, "batch_size": 32 + 8 * number, "step_time_ms": 150 + 45 * number}
    for number, placement in enumerate(PLACEMENTS[:10])
]


def main():
    predictor = Predictor()
    engine = engine_of(predictor)
    parallel = engine.data_parallel(Job(**JOB), engine.platform("t4", "time_slice", None), None)
    nodes = np.arange(1, 1001)
    scaled = {"gpu": "t4", "job": JOB, "placements": PLACEMENTS}
    scaled |= {"gradient_noise_scale": 3000, "initial_batch_size": 256}
    work = {
        "predict": lambda: predictor.predict({"gpu": "t4", "jobs": [JOB]}),
        "predict with a placement": lambda: predictor.predict(
            {"gpu": "t4", "jobs": [JOB | {"placement": [4, 4]}]}
        ),
        "step times of 1,000 placements": lambda: parallel.step_ms(4 * nodes, nodes, 4),
        "scale, 16 placements": lambda: predictor.scale(scaled),
        "the same with 10 observations": lambda: predictor.scale(scaled | {"observations": OBSERVATIONS}),
    }
    times_ms = {
        name: 100 * min(timeit.repeat(call, timer=time.process_time, number=10, repeat=5))
        for name, call in work.items()
    }
    for name, ms in times_ms.items():
        print(f"{name:32} {ms:7.2f} ms {ms / times_ms['predict']:7.1f} x")


if __name__ == "__main__":
    main()
