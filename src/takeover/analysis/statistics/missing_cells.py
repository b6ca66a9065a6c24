"""Type III hypotheses of a factorial design in which some combinations of levels never occur, as in lmerTest."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from takeover.analysis.statistics.design_matrix import DesignMatrix, Term, multiply_columns


def build_missing_cell_hypothesis(
    design: DesignMatrix, term: Term, level_masks: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return L, shape (df, columns), for `term`, over the m observed cells whose levels are all in `level_masks`.

    Let T, shape (m, m), be the cells' treatment coding without its dependent columns, and G their coding with a column
    for every level. The rows of C = T⁻¹ are the coefficients as weights of cell means, and the rows of F = CG are the
    same functions in the parameters of G. With the subscript t for the rows of `term`, and u for those of the
    interactions that contain it, the weights of the hypothesis are

        Cₜ - Fₜ Fᵤ⁺ Cᵤ,

    which makes its functions orthogonal to Fᵤ. L has no rows if the cells cannot identify `term`, or if two main
    effects are aliased.
    """
    no_contrasts = np.empty((0, design.matrix.shape[1]))
    rows = np.flatnonzero(np.all([mask[design.codes[name]] for name, mask in level_masks.items()], axis=0))
    cells, first_rows = np.unique(np.c_[*design.codes.values()][rows], axis=0, return_index=True)
    if not len(cells):
        return no_contrasts
    indicators = {
        name: (codes[:, None] == np.unique(codes)).astype(float)
        for name, codes in zip(design.codes, cells.T, strict=True)
    }
    factor_terms = [candidate for candidate in design.terms if set(candidate) <= set(indicators)]

    def build_columns(factor_term: Term, first_level: int) -> np.ndarray:
        """Return the term's columns in R's order, in which the first factor varies fastest."""
        blocks = [indicators[name][:, first_level:] for name in reversed(factor_term)]
        return reduce(multiply_columns, blocks, np.ones((len(cells), 1)))

    # As R does, drop each treatment-coded column that depends on earlier ones.
    treatment_coding = np.empty((len(cells), 0))
    column_terms: list[Term] = []
    for factor_term in factor_terms:
        for column in build_columns(factor_term, first_level=1).T:
            extended_coding = np.c_[treatment_coding, column]
            if np.linalg.matrix_rank(extended_coding) > treatment_coding.shape[1]:
                treatment_coding = extended_coding
                column_terms.append(factor_term)
            elif len(factor_term) == 1:
                return no_contrasts

    cell_weights = np.linalg.inv(treatment_coding)  # The model is saturated, so the coding is square.
    functions = cell_weights @ np.hstack([build_columns(factor_term, first_level=0) for factor_term in factor_terms])
    term_mask = [column_term == term for column_term in column_terms]
    containing_mask = [set(column_term) > set(term) for column_term in column_terms]
    projection = functions[term_mask] @ np.linalg.pinv(functions[containing_mask])
    hypothesis_weights = cell_weights[term_mask] - projection @ cell_weights[containing_mask]
    contrasts = hypothesis_weights @ design.matrix[rows[first_rows]]
    # Covariates are held constant, so their weights are 0.
    return np.where([column_term in factor_terms for column_term in design.column_terms], contrasts, 0.0)
