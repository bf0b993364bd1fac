"""Small models whose sizes or trip counts depend on the data. `x` decides how much is found."""

import numpy as np
from support import parse

CONSTANTS = {
    "floor": "float floor = {0.3}",
    "zero": "int64 zero = {0}",
    "one": "int64 one = {1}",
    "two": "int64 two = {2}",
    "four": "int64 four = {4}",
    "v0": "int64[1] v0 = {0}",
    "v1": "int64[1] v1 = {1}",
    "v3": "int64[1] v3 = {3}",
    "last": "int64[1] last = {-1}",
    "front": "int64[2] front = {0, 1}",
    "endless": "int64 endless = {9223372036854775807}",
    "all": "int64[1] all = {9223372036854775807}",
    "iou": "float[1] iou = {0.3}",
    "low": "float[1] low = {-0.5}",
    "go": "bool go = {1}",
}
SOME = """mask = Greater(x, floor) found = NonZero(mask) index = Squeeze(found, v0)
  some = Gather(x, index)"""
BEST = f"{SOME} count = Shape(some) k = Min(count, v3) best, where = TopK(some, k)"
BOXES = "(float[N] x, float[N,4] boxes)"
PICKS = """b = Unsqueeze(kept, v0) s = Unsqueeze(some, front)
  picks = NonMaxSuppression(b, s, all, iou) keep = Gather<axis = 1>(picks, two)"""

# N is 12, or dynamic.
SIZES = {
    "top k of survivors": f"(float[N] x) => (best, where) {{ {BEST} }}",
    "least k of survivors": f"""(float[N] x) => (y, z) {{ {SOME} count = Shape(some)
      k = Min(count, v3) y, z = TopK<largest = 0>(some, k) }}""",
    "sort of survivors": f"""(float[N] x) => (y, z) {{ {SOME}
      k = Shape(some) y, z = TopK(some, k) }}""",
    "k from a sum": """(float[N] x) => (y, z) { mask = Greater(x, floor) ones = Cast<to = 7>(mask)
      count = ReduceSum(ones) k = Min(count, v3) y, z = TopK(x, k) }""",
    "compress then suppress": f"""{BOXES} => (y) {{ mask = Greater(x, floor)
      some = Compress(x, mask) kept = Compress<axis = 0>(boxes, mask) {PICKS}
      y = Gather(kept, keep) }}""",
    "suppress by class": """(float[1,3,N] x, float[1,N,4] boxes) => (y, z) <int64[2] at = {0, 2}> {
      picks = NonMaxSuppression(boxes, x, v3, iou, low) y = GatherND(x, picks)
      places = Gather<axis = 1>(picks, at) z = GatherND(boxes, places) }""",
    "suppress two images": """(float[2,2,N] x, float[2,N,4] boxes) => (y) {
      picks = NonMaxSuppression<center_point_box = 1>(boxes, x, all, iou, low)
      y = Cast<to = 1>(picks) }""",
    "suppress and slice a column": """(float[1,1,N] x, float[1,N,4] boxes) => (y)
      <int64[1] v2 = {2}> { picks = NonMaxSuppression(boxes, x, all, iou, low)
      column = Slice(picks, v2, v3, v1) y = Reshape(column, last) }""",
    "suppress with a limit that is an input": """(float[1,2,N] x, float[1,N,4] boxes, int64[1] most)
      => (y) { y = NonMaxSuppression(boxes, x, most, iou, low) }""",
    "suppress then top k": f"""{BOXES} => (y) {{ {SOME} kept = Gather(boxes, index) {PICKS}
      left = Gather(some, keep) count = Shape(left) k = Min(count, v3) y, at = TopK(left, k) }}""",
    "places of a matrix": """(float[N,3] x) => (y, z) { mask = Greater(x, floor)
      found = NonZero(mask) places = Transpose(found) some = GatherND(x, places)
      count = Shape(some) k = Min(count, v3) y, at = TopK(some, k) z = Gather(places, at) }""",
    "statistics of survivors": f"""(float[N] x) => (y, z, w) {{ {BEST} y = ReduceSum(best)
      z = Softmax(best) w = CumSum(best, zero) }}""",
    "sum of survivors": f"(float[N] x) => (y, z) {{ {SOME} y = ReduceSum(some) z = Neg(some) }}",
    "survivors alone": f"""{BOXES} => (y, z) {{ {SOME} kept = Gather(boxes, index)
      column = Unsqueeze(some, v1) y = Concat<axis = 1>(kept, column) z = Softmax(kept) }}""",
    "two lists joined": f"""(float[N] x) => (y) {{ {BEST} y = Concat<axis = 0>(best, x, some) }}""",
    "the last survivors": f"""(float[N] x) => (y) <int64[1] from = {{-2}}> {{ {BEST}
      y = Slice(best, from, all) }}""",
    "survivors against each other": f"""(float[N] x) => (y) {{ {BEST} column = Unsqueeze(some, v1)
      table = Sub(column, best) y = Reshape(table, last) }}""",
    "survivors written back": f"""(float[N] x) => (y) {{ {BEST} at = Gather(index, where)
      less = Neg(best) y = ScatterElements(x, at, less) }}""",
    "a default where nothing is found": f"""(float[N] x) => (y) {{ {SOME} size = Size(some)
      any = Greater(size, zero) y = If(any) <
        then_branch = t () => (float[1] p) {{ p, at = TopK(some, v1) }},
        else_branch = e () => (float[2] q) {{ q = Constant<value = float[2] {{-1, -2}}>() }}> }}""",
    "regions of survivors": f"""(float[N] x, float[N,4] boxes, float[1,2,4,4] image) => (y) {{
      {BEST} at = Gather(index, where) regions = Gather(boxes, at) images = Mul(at, zero)
      y = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>(image, regions, images)
      }}""",
}

STEP = "body = step (int64 i, bool more, float[a] seen) => (bool again, float[b] longer"
GROW = """sum = ReduceSum(seen) next = Tanh(sum) longer = Concat<axis = 0>(seen, next)
  item = Gather(x, i) is_low = Less(item, floor)"""

LOOPS = {
    "trip count": f"""(float[N] x) => (y) {{
      y = Loop(four, go, x) <{STEP}) {{ {GROW} again = Identity(is_low) }}> }}""",
    "counter in the condition": f"""(float[N] x) => (y) {{ y = Loop("", go, x) <{STEP}) {{ {GROW}
      early = Less(i, four) again = And(is_low, early) }}> }}""",
    "counter in a test for the end": f"""(float[N] x) => (y) {{
      y = Loop(endless, go, x) <{STEP}) {{ {GROW}
        late = GreaterOrEqual(i, four) done = Or(is_low, late) again = Not(done) }}> }}""",
    "length in the condition": f"""(float[N] x) => (y) <int64 full = {{16}}> {{
      y = Loop(endless, go, x) <{STEP}) {{ sum = ReduceSum(seen) next = Tanh(sum)
        longer = Concat<axis = 0>(seen, next) size = Size(longer) short = Less(size, full)
        top = ReduceMax<keepdims = 0>(next) is_low = Less(top, floor)
        again = And(is_low, short) }}> }}""",
    "trip count that is capped": f"""(float[N] x, int64 wanted) => (y) {{ trips = Min(wanted, four)
      y = Loop(trips, go, x) <{STEP}) {{ {GROW} again = Identity(more) }}> }}""",
    "counter against a capped input": f"""(float[N] x, int64 wanted) => (y) {{
      most = Min(wanted, four)
      y = Loop("", go, x) <{STEP}) {{ {GROW} again = Less(i, most) }}> }}""",
    "rows that are read afterwards": f"""(float[N] x) => (y, z) {{
      grown, rows = Loop(four, go, x) <{STEP}, float[1] row) {{ {GROW} again = Identity(is_low)
        row = Neg(next) }}>
      y = Softmax<axis = 0>(rows) z = Gather(grown, last) }}""",
    "a step for each survivor": f"""(float[N] x) => (y) <float start = {{0}}> {{ {BEST}
      trips = Size(best) total, y = Loop(trips, go, start) <body = step (int64 i, bool more,
        float sum) => (bool again, float next, float row) {{ again = Identity(more)
        item = Gather(best, i) next = Add(sum, item) row = Neg(next) }}> }}""",
    "a list that is stacked": """(float[N] x) => (y) { none = SequenceEmpty()
      list = Loop(four, go, none) <body = step (int64 i, bool more, seq(float[]) seen)
        => (bool again, seq(float[]) longer) { item = Gather(x, i) again = Less(item, floor)
        row = Add(x, item) longer = SequenceInsert(seen, row) }>
      y = ConcatFromSequence<axis = 1, new_axis = 1>(list) }""",
}

# These need `length<=N`.
WEIGHTS = "float[2,6,2] w, float[2,6,2] r"
OVER_LENGTH = {
    "gru both ways": f"""(float[length,2,2] x, {WEIGHTS}) => (y, h) {{
      y, h = GRU<hidden_size = 2, direction = "bidirectional">(x, w, r) }}""",
    "lstm with a residual": """(float[length,1,2] x, float[1,8,2] w, float[1,8,2] r) => (y) {
      every = LSTM<hidden_size = 2>(x, w, r) rows = Squeeze(every, v1) y = Add(rows, x) }""",
    "scan backwards": """(float[length,2] x, float[2] start) => (y, z) {
      y, z = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1],
        scan_output_directions = [1], body = step (float[2] sum, float[2] item)
        => (float[2] next, float[2] row) { next = Add(sum, item) row = Neg(next) }> }""",
    "loop over the length": """(float[length,2] x, float[2] start) => (y, z) {
      shape = Shape(x) trips = Gather(shape, zero)
      y, rows = Loop(trips, go, start) <body = step (int64 i, bool more, float[2] sum)
        => (bool again, float[2] next, float[2] row) { again = Identity(more)
        item = Gather(x, i) next = Add(sum, item) row = Neg(next) }>
      z = Add(rows, x) }""",
    "counter against the length": f"""(float[length] x) => (y) {{ size = Size(x)
      y = Loop("", go, x) <{STEP}) {{ {GROW}
        after = Add(i, one) again = Less(after, size) }}> }}""",
}


def model(source, size=12):
    head, body = source.replace("[N", f"[{size}").replace(",N", f",{size}").split("{", 1)
    words = set("".join(c if c.isalnum() or c == "_" else " " for c in body).split())
    constants = ", ".join(text for name, text in CONSTANTS.items() if name in words)
    if "<" in head:
        return parse(f"opset 16 {head.replace('<', f'<{constants}, ', 1)}{{{body}")
    return parse(f"opset 16 {head}{f'<{constants}>' if constants else ''} {{{body}")


def feeds(built, sizes=(12, 12, 12, 12)):
    """Some is found, and again, then nothing, then everything. Integers are 2, 0, 9 and 1."""
    found = []
    for turn, (size, shift, number) in enumerate(
        zip(sizes, (0, 0, -9, 9), (2, 0, 9, 1), strict=True)
    ):
        random, feed = np.random.default_rng(turn), {}
        for info in built.graph.input:
            shape = [dim.dim_value or size for dim in info.type.tensor_type.shape.dim]
            if info.type.tensor_type.elem_type == 7:
                feed[info.name] = np.full(shape, number)
            elif info.name == "boxes":
                feed["boxes"] = (random.random(shape) + np.array([0, 0, 1, 1])).astype("f")
            else:
                feed[info.name] = (random.normal(size=shape) + shift * (info.name == "x")).astype(
                    "f"
                )
        found.append(feed)
    return found
