"""Transcribe up to 30 seconds of English speech with Whisper.

FOLDER has the encoder and the merged decoder, as optimum exports them:

    pip install optimum-onnx transformers
    optimum-cli export onnx --model openai/whisper-tiny whisper
    python examples/transcribe.py whisper speech.wav

The first run compiles both models. The recording is mono, of 16 bits, at 16 kHz.
"""

import argparse
import wave
from pathlib import Path

import numpy as np
from transformers import WhisperProcessor

from onnx_rewrite import InferenceSession

RATE, MOST_TOKENS = 16000, 224
START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("recording")
args = parser.parse_args()

with wave.open(args.recording) as file:
    if file.getparams()[:3] != (1, 2, RATE):
        parser.error("the recording must be mono, of 16 bits, at 16 kHz")
    sound = np.frombuffer(file.readframes(30 * RATE), "<i2") / 2**15

processor = WhisperProcessor.from_pretrained(args.folder)
features = processor(sound, sampling_rate=RATE, return_tensors="np").input_features
encoder = InferenceSession(
    args.folder / "encoder_model.onnx", shapes={"input_features": features.shape}
)
(hidden,) = encoder.run(None, {"input_features": features})

decoder = InferenceSession(args.folder / "decoder_model_merged.onnx", dims={"batch_size": 1})
names = {port.name for port in decoder.get_inputs()}
# Its first step makes the caches of the encoder's states, and the later ones leave them alone.
stream, tokens = decoder.stream(), processor.tokenizer.convert_tokens_to_ids(START)
seen = 0
while tokens[-1] != processor.tokenizer.eos_token_id and len(tokens) < MOST_TOKENS:
    feeds = {
        "input_ids": [tokens[seen:]],
        "encoder_hidden_states": hidden,
        "use_cache_branch": [seen > 0],
        "cache_position": np.arange(seen, len(tokens)),
    }
    (logits,) = stream.run(["logits"], {name: feeds[name] for name in feeds.keys() & names})
    seen = len(tokens)
    tokens.append(int(logits[0, -1].argmax()))
print(processor.tokenizer.decode(tokens, skip_special_tokens=True).strip())
