"""Time a decoder's prompt and steps in a stream, beside onnxruntime.

usage: decode.py MODEL.onnx... [--prompt 64] [--steps 64] [--threads 1] [--rounds 3]

MODEL is a language model with its caches, or Whisper's merged decoder, as optimum or
onnxruntime-genai export them; the scripts in examples/ show how. It is compiled into the cache with
a batch of 1. Both runtimes are fed the same seeded tokens, by turns, and each one's best round
counts: CPU time with one thread, else wall time. Prints our time over onnxruntime's for the prompt
and for the median step, the step in ms, and how far apart the last logits are.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import onnxruntime
from common import distance

from onnx_rewrite import InferenceSession

Feeds = dict[str, np.ndarray]
Step = Callable[[Feeds], np.ndarray]
AUDIO_FRAMES = 1500


def requests(ports: list, prompt: int, steps: int) -> Iterator[Feeds]:
    random, shapes = np.random.default_rng(0), {port.name: port.shape for port in ports}
    width = shapes.get("encoder_hidden_states", [0])[-1]
    heard = random.standard_normal((1, AUDIO_FRAMES, width), "float32")
    for start, end in itertools.pairwise([0, *range(prompt, prompt + steps + 1)]):
        feeds = {
            "input_ids": random.integers(1000, 20000, (1, end - start)),
            "attention_mask": np.ones((1, end), "int64"),
            "position_ids": np.arange(start, end)[None],
            "cache_position": np.arange(start, end),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([start > 0]),
        }
        yield {name: feeds[name] for name in feeds.keys() & shapes.keys()}


def past_of(name: str) -> str:
    return name.replace("present", "past_key_values")


def carrying(peer: onnxruntime.InferenceSession, caches: Feeds) -> Step:
    names = [port.name for port in peer.get_outputs()]

    def step(feeds: Feeds) -> np.ndarray:
        results = dict(zip(names, peer.run(None, feeds | caches), strict=True))
        logits = results.pop("logits")
        caches.update((past_of(name), cache) for name, cache in results.items() if cache.size)
        return logits

    return step


def streaming(session: InferenceSession) -> Step:
    stream = session.stream()
    return lambda feeds: stream.run(["logits"], feeds)[0]


def timed(step: Step, turns: list[Feeds], clock: Callable[[], float]) -> tuple:
    seconds = []
    for feeds in turns:
        start = clock()
        logits = step(feeds)
        seconds.append(clock() - start)
    return seconds[0], statistics.median(seconds[1:]), logits


def compare(model: Path, args: argparse.Namespace) -> list[float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = args.threads, 3
    peer = onnxruntime.InferenceSession(model, options)
    session = InferenceSession(model, threads=args.threads, dims={"batch_size": 1})
    turns = list(requests(session.get_inputs(), args.prompt, args.steps))
    names = [port.name for port in session.get_outputs() if port.name != "logits"]
    filled = zip(names, session.stream().run(names, turns[0]), strict=True)
    empty = {past_of(name): cache[:, :, :0] for name, cache in filled}
    clock = time.process_time if args.threads == 1 else time.perf_counter
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(timed(streaming(session), turns, clock))
        theirs.append(timed(carrying(peer, dict(empty)), turns, clock))
        time.sleep(0.1)  # until onnxruntime's idle threads stop spinning
    prompt, step = ([min(run[i] for run in runs) for runs in (ours, theirs)] for i in (0, 1))
    off = distance(ours[-1][2], theirs[-1][2])
    return [prompt[0] / prompt[1], step[0] / step[1], 1000 * step[0], off]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--prompt", type=int, default=64)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("model", "prompt", "step", "step_ms", "off", sep="\t")
    for model in args.models:
        print(model, *(f"{figure:.3g}" for figure in compare(model, args)), sep="\t", flush=True)
