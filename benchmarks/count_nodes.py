"""Count the nodes that we leave, beside those that a peer leaves.

usage: count_nodes.py SUITE_DIR PEER_DIR [--pin]

PEER_DIR is what run_peer.py wrote, with the same --pin. Prints each model's nodes after the peer,
after us with `--target onnx`, which lowers nothing, and with the default target, and the second
over the first. Subgraphs count; Constant nodes do not, as they are weights by another name.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx

from onnx_rewrite import rewrite


def count(graph: onnx.GraphProto) -> int:
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count, inner))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--pin", action="store_true")
    args = parser.parse_args()
    for path in sorted(args.suite.glob("*.onnx")):
        data = np.load(path.with_suffix(".npz"))
        shapes = {key[3:]: data[key].shape for key in data.files if key.startswith("in:")}
        theirs = count(onnx.load(args.peer / path.name).graph)
        plain, lowered = (
            count(rewrite(path, shapes if args.pin else None, target=target).model.graph)
            for target in ("onnx", "tvm")
        )
        print(path.stem, theirs, plain, lowered, f"{plain / theirs:.2f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
