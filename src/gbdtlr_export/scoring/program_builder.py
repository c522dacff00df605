"""A model's program for each target. It loads no scoring kernel, so any target will do."""

from gbdtlr_export.jit.targets import Target
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Forest, Model
from gbdtlr_export.scoring.planning import plan_for
from gbdtlr_export.scoring.program.circuit import BLOCK, Circuit, build_circuit, no_circuit
from gbdtlr_export.scoring.program.columns import Places, places_of
from gbdtlr_export.scoring.program.jobs import Program
from gbdtlr_export.scoring.program.key_searches import build_key_searches
from gbdtlr_export.scoring.program.masks import Masks, build_masks, no_masks
from gbdtlr_export.scoring.program.nodes import Nodes, build_nodes, no_nodes
from gbdtlr_export.scoring.program.splits import bin_forest
from gbdtlr_export.scoring.program.symmetric import (
    SymmetricTrees,
    build_symmetric_trees,
    no_symmetric_trees,
)
from gbdtlr_export.scoring.program.weights import Weights, build_weights, no_weights


class ProgramBuilder:
    """Each part is built when a plan first needs it, and the targets' programs share it."""

    @classmethod
    def of_model(cls, model: Model) -> "ProgramBuilder":
        terms = model.regression.term_columns
        places = places_of(model.forest, len(model.schema.columns), terms, model.tables)
        return cls(model.forest, places, build_weights(model, places), model)

    @classmethod
    def of_forest(cls, forest: Forest, width: int) -> "ProgramBuilder":
        places = places_of(forest, width, ())
        return cls(forest, places, no_weights(places))

    def __init__(
        self, forest: Forest, places: Places, weights: Weights, model: Model | None = None
    ) -> None:
        self._model = model
        self._binned, self._places, self._weights = bin_forest(forest, places), places, weights
        self._keys = build_key_searches(places, self._binned.keyed_numbers)

    def program_for(self, target: Target) -> tuple[Program, int]:
        """The program, and the number of rows for which a thread is worth waking."""
        binned, places, keys = self._binned, self._places, self._keys
        # An integer takes half of a value's room.
        plan = plan_for(binned, self._weights, places.count + keys.integer_count // 2, target)
        symmetric = self._symmetric if plan.uses_symmetry else no_symmetric_trees()
        row_walks = not plan.uses_masks and symmetric.count < binned.forest.tree_count
        walks = row_walks or plan.fewest_for_block < plan.fewest_for_circuit
        program = Program(
            places.columns,
            places.count,
            keys,
            binned.number_count,
            binned.numbers,
            binned.categories,
            self._masks if plan.uses_masks else no_masks(),
            self._nodes if walks else no_nodes(),
            self._circuit if plan.fewest_for_circuit <= BLOCK else no_circuit(),
            self._weights,
            binned.forest.leaf_offsets[:-1],
            plan.fewest_for_block,
            plan.fewest_for_circuit,
            symmetric,
        )
        return program, plan.rows_for_a_thread

    @lazy
    def _masks(self) -> Masks:
        return build_masks(self._binned)

    @lazy
    def _symmetric(self) -> SymmetricTrees:
        return build_symmetric_trees(self._binned, self._weights, self._model)

    @lazy
    def _nodes(self) -> Nodes:
        return build_nodes(self._binned)

    @lazy
    def _circuit(self) -> Circuit:
        return build_circuit(self._binned)
