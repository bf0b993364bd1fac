"""Bounds on what a model or a rule file may cost. All are far above what real ones need."""

NESTING = 30  # subgraphs within subgraphs, and functions that call functions
UNROLLED_NODES = 20_000  # nodes that one loop or recurrent layer may be unrolled into
ADDED_NODES = 500_000  # growth of a model by inlining, unrolling and all other rules together
INLINED_BYTES = 1 << 30  # what inlining may add, with the constants in the functions
REWRITE_DEPTH = 200  # times that the result of a rule is rewritten again
RANK = 32  # of a weight; numpy 1 holds no more
DENSE_BYTES = 1 << 33  # all sparse weights together, once they are dense
ALIASED_BYTES = 1 << 36  # what tensors that overlap in a data file may add to its size
LAZY_FOLDS = 16  # folds that are redone each time a folded weight is read
FOLDED_BYTES = 16 << 10  # what a fold may add to the constants that it replaces

RULE_FILE_BYTES = 1 << 20
RULE_FILE_DEPTH = 30  # nesting of YAML, of includes and of an expression
RULE_FILE_VALUES = 200_000  # YAML values, with every alias expanded
EXPRESSION_LENGTH = 20_000  # characters
EXPRESSION_STEPS = 100_000  # list items that one evaluation may make or walk
MATCH_STEPS = 10_000  # ways to try one pattern on one node
MATCH_WAYS = 256  # of those, the ones that fit and are put to the guards
