version: 1
doc: Arithmetic on indices, for the lowerings that compare or gather.
helpers:
  # 0, 1, ... along one of `axes` axes; the other dims are 1.
  positions(count, along, axes): >
    Unsqueeze(ramp(count), [i for i in range(axes) if i != along]) if axes > 1 else ramp(count)
  # As int64, counted from the front.
  wrapped(indices, count): |
    wide = cast(indices, 'int64')
    wide if nonnegative(wide) else Where(wide < 0, Add(wide, count), wide)
  # A Where that onnxruntime runs, whatever the dtype. `yes` may be a number.
  select(condition, yes, no): |
    wide = no if is_float(no) or dtype(no) in ('int32', 'int64', 'uint8') else 'int64'
    cast(Where(condition, yes if is_number(yes) else cast(yes, wide), cast(no, wide)), no)
