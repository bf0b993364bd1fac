"""Export detectors with their post-processing, and decoders with their loops.

usage: make_pipelines.py OUT_DIR [NAME...]

pip install onnx onnxruntime torch torchvision

Each model is written as NAME.onnx + NAME.npz, and a detector again as NAME_none with an image
in which it finds nothing. The architectures and the post-processing are the libraries' own. The
weights are seeded random numbers, with biases that make a blank image score below the threshold.
"""

import itertools
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection

HEIGHT, WIDTH = 96, 128


def picture() -> Tensor:
    """Coloured rectangles with some grain."""
    random = np.random.default_rng(0)
    image = np.full((3, HEIGHT, WIDTH), 0.5)
    for top, left in random.integers(0, [HEIGHT - 16, WIDTH - 16], (8, 2)):
        height, width = random.integers(12, 48, 2)
        image[:, top : top + height, left : left + width] = random.random((3, 1, 1))
    return torch.tensor(image + random.normal(0, 0.05, image.shape)).float()[None]


def scale_layers(model: nn.Module, image: Tensor) -> None:
    """Without biases and with outputs of one scale, a blank image gives features of zero."""

    def rescale(layer: Any, _: Any, output: Tensor) -> Tensor:
        if layer in seen or not output.numel():
            return output
        seen.add(layer)
        spread = output.std() if output.numel() > 1 else 1
        layer.weight /= spread
        return output / spread

    seen: set[nn.Module] = set()
    kinds = nn.Conv2d, nn.ConvTranspose2d, nn.Linear
    layers = [layer for layer in model.modules() if isinstance(layer, kinds)]
    for layer in layers:
        if layer.bias is not None:
            layer.bias.zero_()
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model.eval()(image)
    for hook in hooks:
        hook.remove()


UNTRAINED = {"weights_backbone": None, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
SMALL = {"min_size": HEIGHT, "max_size": WIDTH, **UNTRAINED}


def ssdlite(classes: int = 91) -> nn.Module:
    model = detection.ssdlite320_mobilenet_v3_large(
        num_classes=classes, score_thresh=0.2, **UNTRAINED
    )
    scale_layers(model, picture())
    for head in model.head.classification_head.module_list:
        head[1].bias[::classes] = 7
    return model


def rcnn(build: Callable[..., Any]) -> nn.Module:
    model = build(**SMALL)
    scale_layers(model, picture())
    model.rpn.head.bbox_pred.weight *= 0.2
    model.roi_heads.box_predictor.cls_score.bias[0] = 5.5
    return model


class Yolo(nn.Module):
    """Three strides of anchor-free predictions, a score mask, and NMS by class."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        widths = [3, 8, 16, 32, 48, 64]
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.SiLU())
            for before, after in itertools.pairwise(widths)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 4 + classes, 1) for width in widths[3:])

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, features, rows = image - 0.5, [], []
        for stage in self.stages:
            features.append(x := stage(x))
        for head, feature, stride in zip(self.heads, features[2:], (8, 16, 32), strict=True):
            raw = head(feature)[0].permute(1, 2, 0)
            ys, xs = torch.meshgrid(*map(torch.arange, raw.shape[:2]), indexing="ij")
            centre = (raw[..., :2].sigmoid() + torch.stack([xs, ys], 2)) * stride
            half = raw[..., 2:4].sigmoid() * 3 * stride
            row = torch.cat([centre - half, centre + half, (raw[..., 4:] - 4).sigmoid()], 2)
            rows.append(row.flatten(0, 1))
        predictions = torch.cat(rows)
        scores, labels = predictions[:, 4:].max(1)
        is_kept = scores > 0.25
        boxes, scores, labels = predictions[:, :4][is_kept], scores[is_kept], labels[is_kept]
        best = torchvision.ops.batched_nms(boxes, scores, labels, 0.45)[:300]
        return boxes[best], scores[best], labels[best]


def yolo() -> nn.Module:
    scale_layers(model := Yolo(), picture())
    return model


def save_case(path: Path, feeds: dict[str, Any]) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = ort.InferenceSession(str(path), options)
    pairs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    outputs = {f"out:{output.name}": array for output, array in pairs}
    np.savez(path.with_suffix(".npz"), **{f"in:{k}": v for k, v in feeds.items()}, **outputs)
    print(path.stem, *(list(array.shape) for array in outputs.values()), flush=True)


def export_detector(build: Callable[[], nn.Module], path: Path) -> None:
    image = picture()
    torch.onnx.export(
        build(), (image,), path, dynamo=False, opset_version=17, input_names=["image"],
        dynamic_axes={"image": {2: "height", 3: "width"}},
    )  # fmt: skip
    save_case(path, {"image": image.numpy()})
    shutil.copyfile(path, twin := path.with_stem(f"{path.stem}_none"))
    save_case(twin, {"image": np.full(image.shape, 0.5, np.float32)})


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Attends to the cache and to `x`, with four heads. Gives the longer cache too."""
        q, k, v = self.project(self.first(x)).reshape(-1, 3, 4, 8).permute(1, 2, 0, 3).unbind(0)
        keys, values = torch.cat([keys, k], 1), torch.cat([values, v], 1)
        places = torch.arange(keys.size(1))
        is_later = places[None] > places[keys.size(1) - x.size(0) :, None]
        weights = (q @ keys.transpose(1, 2)).masked_fill(is_later, -1e9).softmax(-1)
        x = x + self.merge((weights @ values).transpose(0, 1).reshape(-1, 32))
        return x + self.mlp(self.second(x)), keys, values


class Decoder(nn.Module):
    """Two layers, and a greedy loop that ends at the token 0 or after `steps` tokens."""

    def __init__(self, steps: int = 12) -> None:
        super().__init__()
        self.steps = steps
        self.words, self.places = nn.Embedding(40, 32), nn.Embedding(64, 32)
        self.lower, self.upper, self.head = Block(32), Block(32), nn.Linear(32, 40)

    def forward(self, prompt: Tensor) -> Tensor:
        tokens, step, is_open = prompt, 0, True
        while is_open and step < self.steps:
            empty = torch.zeros(4, 0, 8)
            x = self.words(tokens) + self.places(torch.arange(tokens.size(0)))
            x = self.upper(self.lower(x, empty, empty)[0], empty, empty)[0]
            best = self.head(x[-1:]).argmax(1)
            tokens, step, is_open = torch.cat([tokens, best]), step + 1, bool(best[0] != 0)
        return tokens


class CachedDecoder(Decoder):
    """The same with a cache of keys and values, a `for` and a `break`."""

    def forward(self, prompt: Tensor) -> Tensor:
        tokens, fresh = prompt, prompt
        k0, v0 = torch.zeros(4, 0, 8), torch.zeros(4, 0, 8)
        k1, v1 = torch.zeros(4, 0, 8), torch.zeros(4, 0, 8)
        for _ in range(self.steps):
            x = self.words(fresh) + self.places(torch.arange(fresh.size(0)) + k0.size(1))
            x, k0, v0 = self.lower(x, k0, v0)
            x, k1, v1 = self.upper(x, k1, v1)
            fresh = self.head(x[-1:]).argmax(1)
            tokens = torch.cat([tokens, fresh])
            if bool(fresh[0] == 0):
                break
        return tokens


def export_decoder(build: Callable[[], nn.Module], path: Path) -> None:
    """Its case is a prompt after which it stops early. NAME_long has one that takes all steps."""
    model = build().eval()
    prompts = sorted(torch.randint(1, 40, (40, 4)), key=lambda p: abs(len(model(p)) - 10))
    torch.onnx.export(
        torch.jit.script(model), (prompts[0],), path, dynamo=False, opset_version=17,
        input_names=["prompt"], output_names=["tokens"], dynamic_axes={"prompt": {0: "length"}},
    )  # fmt: skip
    save_case(path, {"prompt": prompts[0].numpy()})
    shutil.copyfile(path, twin := path.with_stem(f"{path.stem}_long"))
    save_case(twin, {"prompt": prompts[-1].numpy()})


MODELS = {
    "yolo": partial(export_detector, yolo),
    "decoder": partial(export_decoder, Decoder),
    "cached_decoder": partial(export_decoder, CachedDecoder),
    "faster_rcnn": partial(export_detector, partial(rcnn, detection.fasterrcnn_resnet50_fpn)),
    "mask_rcnn": partial(export_detector, partial(rcnn, detection.maskrcnn_resnet50_fpn)),
    "ssdlite": partial(export_detector, ssdlite),
}


def main() -> None:
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        torch.manual_seed(0)
        with torch.no_grad():
            MODELS[name](folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
