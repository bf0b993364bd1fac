"""Bounds on what a model or a rule file may cost. All are far above what real ones need."""

NESTING = 30  # subgraphs within subgraphs, and functions that call functions
UNROLLED_NODES = 20_000  # nodes that one loop or recurrent layer may be unrolled into
ADDED_NODES = 500_000  # growth of a model by inlining, unrolling and all other rules together
REWRITE_DEPTH = 200  # times that the result of a rule is rewritten again
DENSE_BYTES = 1 << 31  # a sparse weight once it is dense
FOLDED_BYTES = 16 << 10  # what a fold may add to the constants that it replaces

RULE_FILE_BYTES = 1 << 20
RULE_FILE_DEPTH = 30  # nesting of YAML, of includes and of an expression
RULE_FILE_VALUES = 200_000  # YAML values, with every alias expanded
EXPRESSION_STEPS = 100_000  # list items that one evaluation may make or walk
MATCH_STEPS = 10_000  # ways to try one pattern on one node
