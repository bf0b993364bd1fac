"""Export common CNNs and transformers beyond those of make_speed.py, for latency.py.

usage: make_architectures.py OUT_DIR [NAME...]

pip install onnx onnxruntime torch torchvision timm transformers onnxscript

The weights are seeded random numbers, so nothing is downloaded.
"""

from functools import partial

import numpy as np
import timm
import torch
import torchvision
import transformers
from make_zoo import Case, from_torch, main, noise


def image_model(library: str, name: str) -> Case:
    torch.manual_seed(0)
    net = timm.create_model(name) if library == "timm" else torchvision.models.get_model(name)
    # Without statistics, the activations of a random network fade to nothing.
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        net.train()(torch.from_numpy(noise(4, 3, 224, 224, seed=1)))
    feeds = {"pixels": noise(1, 3, 224, 224)}
    return from_torch(net, net, feeds, {"pixels": {0: "batch"}}, ["logits"], opset=17)


def text_model(config: transformers.PretrainedConfig, dynamo: bool) -> Case:
    torch.manual_seed(0)
    net = transformers.AutoModel.from_config(config)
    ids = np.random.default_rng(0).integers(0, config.vocab_size, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    axes = {name: {1: "length"} for name in feeds}

    def call(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return net(ids, attention_mask=mask, use_cache=False).last_hidden_state

    return from_torch(net, call, feeds, axes, ["hidden"], opset=18, dynamo=dynamo)


TORCHVISION = "mobilenet_v3_large", "resnext50_32x4d", "densenet121", "shufflenet_v2_x1_0"
TIMM = "efficientnet_b0", "convnext_atto", "vit_tiny_patch16_224", "swin_tiny_patch4_window7_224"
BERT = transformers.BertConfig(num_hidden_layers=4, vocab_size=2000)
LLAMA = transformers.LlamaConfig(
    hidden_size=512,
    intermediate_size=1408,
    num_hidden_layers=4,
    num_attention_heads=8,
    num_key_value_heads=2,
    vocab_size=2000,
)
ARCHITECTURES = {
    **{name: partial(image_model, "torchvision", name) for name in TORCHVISION},
    **{name: partial(image_model, "timm", name) for name in TIMM},
    "bert": partial(text_model, BERT, dynamo=False),
    "llama": partial(text_model, LLAMA, dynamo=True),
}

if __name__ == "__main__":
    main(ARCHITECTURES)
