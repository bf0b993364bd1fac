- name: scatter-whole-rows
  doc: An index that is the same for a whole row is needed once, and not for each element.
  stage: convert
  match: y := ScatterElements(x, all := Expand(column, _), updates, axis=0)
  when:
    - rank(column) == rank(x) and shape(column) == [dim(all, 0)] + [1] * (rank(x) - 1)
    - shape(all)[1:] == shape(x)[1:] and shape(updates)[1:] == shape(x)[1:] and dtype(column) == 'int64'
  replace: ScatterND(x, Reshape(column, [-1, 1]), updates)
  exactness: exact
  examples:
    fires:
      - >
        target relax-fast (float[3,2] x, float[1,2] new, int64[1,1] row) => (y) <int64[2] to = {1, 2}> {
          at = Expand(row, to) y = ScatterElements(x, at, new) }

- pass: select.one_hot.look-up-one-hot-rows
