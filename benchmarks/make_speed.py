"""Write the zoo's models with inputs of the sizes at which people deploy them, for latency.py.

usage: make_speed.py OUT_DIR [NAME...]

Needs what make_zoo.py needs.
"""

from functools import partial

import numpy as np
from make_zoo import ZOO, Arrays, Case, from_torch, main, noise, pretrained, sign


def fed(name: str, feeds: Arrays) -> Case:
    model, small = ZOO[name]()
    return model, small | feeds


def resnet50() -> Case:
    net = pretrained("ResNetForImageClassification", "microsoft/resnet-50")
    feeds, axes = {"pixels": sign(224, 224)}, {"pixels": {0: "batch"}}
    return from_torch(net, lambda x: net(x).logits, feeds, axes, ["logits"], opset=11)


def tokens(count: int) -> Arrays:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, count))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


SENTENCE = tokens(128) | {"token_type_ids": np.zeros((1, 128), np.int64)}
NEXT_TOKEN = tokens(1) | {
    "attention_mask": np.ones((1, 129), np.int64),
    "position_ids": np.array([[128]]),
}
NEXT_TOKEN |= {
    f"past.{n // 2}.{('key', 'value')[n % 2]}": noise(1, 12, 128, 64, seed=n) for n in range(4)
}

SPEED = {
    "resnet50": resnet50,
    "ocr_cls": ZOO["ocr_cls"],
    "ocr_det": partial(fed, "ocr_det", {"x": sign(640, 640)}),
    "ocr_rec": partial(fed, "ocr_rec", {"x": sign(48, 320)}),
    "magika": ZOO["magika"],
    "silero_vad": ZOO["silero_vad"],
    "minilm": partial(fed, "minilm", SENTENCE),
    "whisper_encoder": ZOO["whisper_encoder"],
    "distilgpt2_past": partial(fed, "distilgpt2_past", NEXT_TOKEN),
    "smollm2_dynamo": partial(fed, "smollm2_dynamo", tokens(64)),
}

if __name__ == "__main__":
    main(SPEED)
