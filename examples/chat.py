"""Chat with a language model, and print its tokens as they come.

FOLDER has model.onnx and tokenizer.json, as optimum or onnxruntime-genai export them:

    pip install tokenizers onnxruntime-genai torch transformers onnx-ir
    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -p int4 -e cpu -o smollm2
    python examples/chat.py smollm2

The first run compiles the model. Each line that you type is a turn, in the ChatML format.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from onnx_rewrite import InferenceSession

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("--tokens", type=int, default=200, help="the most in one answer")
args = parser.parse_args()

tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
session = InferenceSession(args.folder / "model.onnx", dims={"batch_size": 1})
names = {port.name for port in session.get_inputs()}
stream, length = session.stream(), 0  # the stream keeps the keys and values of all turns


def token_after(ids):
    global length
    feeds = {
        "input_ids": [ids],
        "attention_mask": np.ones((1, length + len(ids)), "int64"),
        "position_ids": length + np.arange(len(ids))[None],
    }
    (logits,) = stream.run(["logits"], {name: feeds[name] for name in feeds.keys() & names})
    length += len(ids)
    return int(logits[0, -1].argmax())


earlier = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM."
print("Ask something; Ctrl-D ends.", file=sys.stderr)
for question in sys.stdin:
    turn = f"{earlier}<|im_end|>\n<|im_start|>user\n{question.strip()}<|im_end|>\n"
    ids, earlier = tokenizer.encode(f"{turn}<|im_start|>assistant\n").ids, ""
    text = DecodeStream(skip_special_tokens=True)
    for _ in range(args.tokens):
        ids = [token_after(ids)]
        if ids[0] == tokenizer.token_to_id("<|im_end|>"):
            break
        print(text.step(tokenizer, ids[0]) or "", end="", flush=True)
    print()
