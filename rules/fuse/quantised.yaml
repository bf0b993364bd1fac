version: 1
rules:
  - name: fuse-unpacked-weight
    doc: >
      A packed weight that is read through a table of small integers is a DequantizeLinear of them.
      Relax's importer would fold the table's floats into a weight eight times the size; it leaves a
      DequantizeLinear, which the fast pipeline packs again.
    stage: fuse
    match: Gather(const(table), indices := Cast(const(packed), **_))
    when:
      - dtype(table) == 'float32' and dtype(packed) == 'uint8' and dim(table, 0) == 256 and size(table) <= 1024
      - all(-128 <= level <= 127 and level == int(level) for level in flat(table))
    replace: DequantizeLinear(Gather(Cast(table, to='int8'), indices), tensor(1, table))
    exactness: exact
    examples:
      fires:
        - >
          target relax (float[n,16] x) => (y) <float[2] s = {0.5, 0.25},
            uint8[2,1,8] w = {1, 35, 69, 103, 137, 171, 205, 239, 9, 8, 7, 6, 250, 40, 30, 20}> {
            y = com.microsoft.MatMulNBits<K = 16, N = 2, bits = 4, block_size = 16>(x, w, s) }
      stays:
        - >
          target relax (uint8[3] x) => (y) <float[2] table = {0.5, 1}> { i = Cast<to = 6>(x) y = Gather(table, i) }
