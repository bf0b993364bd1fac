"""Everything that imports or starts TVM."""
