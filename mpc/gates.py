"""Boolean polynomials of XOR-shared bits in one round, whatever their degree.

With each input opened as e = x xor r, a product of inputs is the XOR, over every subset of them, of the
subset's product of r (from the dealer) and the rest's product of e (public). A term of degree d costs 2^d.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.native import kernel
from veilboost.mpc.rings import BINARY, Words
from veilboost.mpc.session import Session, Source

Term = tuple[int, ...]  # The inputs that are ANDed, in rising order.
Polynomials = tuple[tuple[Term, ...], ...]  # For each output, the terms that are XORed.

MAX_DEGREE = 6


@dataclass(frozen=True, eq=False)
class _Gate:
    """Subsets are numbered: the empty one, then each input, then the larger ones."""

    signature: int  # Tells gates apart.
    inputs: int
    outputs: int
    opened: NDArray[np.intp]  # The inputs that take part in a product.
    recipes: NDArray[np.int64]  # For each larger subset, the two earlier ones whose product it is.
    terms: NDArray[np.int64]  # Rows of: output, subset taken from e, subset taken from r.


@cache
def _compile(inputs: int, polynomials: Polynomials) -> _Gate:
    numbers: dict[Term, int] = {(): 0} | {(position,): position + 1 for position in range(inputs)}
    recipes: list[tuple[int, int]] = []

    def number(subset: Term) -> int:
        if subset not in numbers:
            recipes.append((number(subset[:-1]), number(subset[-1:])))
            numbers[subset] = len(numbers)
        return numbers[subset]

    terms = [
        (output, number(tuple(i for i in term if i not in subset)), number(subset))
        for output, polynomial in enumerate(polynomials)
        for term in polynomial
        for size in range(len(term) + 1)
        for subset in combinations(term, size)
    ]
    return _Gate(
        hash(polynomials),
        inputs,
        len(polynomials),
        np.array(sorted({i for subset in numbers if len(subset) > 1 for i in subset}), np.intp),
        np.array(recipes, np.int64).reshape(-1, 2),
        np.array(terms, np.int64),
    )


def _masks_and_products(source: Source, gate: _Gate, words: int) -> tuple[Words, Words]:
    r = source.uniform(BINARY, (gate.inputs, words))
    return r, source.derived(BINARY, (len(gate.recipes), words), lambda: _products(r, gate.recipes))


def evaluate(session: Session, polynomials: Polynomials, inputs: Words) -> Words:
    """Map packed bits (inputs, ...) to (outputs, ...). Opens x xor r for each input x of a product."""
    gate = _compile(len(inputs), polynomials)
    x = np.ascontiguousarray(inputs).reshape(len(inputs), -1)
    r, products = session.draw(_masks_and_products, gate, x.shape[1]) if len(gate.recipes) else (x, x[:0])
    if len(gate.opened) == len(x):
        (e,) = session.open(BINARY, x ^ r)
    else:  # An input in no product is its own mask.
        e, masks, r = np.zeros_like(x), r[gate.opened], x.copy()
        if len(masks):
            r[gate.opened] = masks
            (e[gate.opened],) = session.open(BINARY, x[gate.opened] ^ masks)
    outputs = np.zeros((gate.outputs, x.shape[1]), np.uint64)
    _combine(e, r, products, gate.recipes, gate.terms, session.leads, outputs)
    return outputs.reshape(gate.outputs, *inputs.shape[1:])


@kernel
def _products(values: Words, recipes: NDArray[np.int64]) -> Words:
    """The product of `values` over each larger subset."""
    inputs, words = values.shape
    products = np.empty((len(recipes), words), np.uint64)
    for k in range(len(recipes)):
        earlier, last = recipes[k, 0] - 1, values[recipes[k, 1] - 1]
        rest = values[earlier] if earlier < inputs else products[earlier - inputs]
        for i in range(words):
            products[k, i] = rest[i] & last[i]
    return products


@kernel
def _combine(
    e: Words,
    r: Words,
    r_products: Words,
    recipes: NDArray[np.int64],
    terms: NDArray[np.int64],
    leads: bool,
    outputs: Words,
) -> None:
    inputs = len(e)
    e_products = _products(e, recipes)
    for t in range(len(terms)):
        output, public, shared = outputs[terms[t, 0]], terms[t, 1] - 1, terms[t, 2] - 1
        if shared < 0 and not leads:
            continue
        # The empty product is one, so a term with an empty side is its other side alone.
        left = e[max(public, 0)] if public < inputs else e_products[public - inputs]
        right = r[max(shared, 0)] if shared < inputs else r_products[shared - inputs]
        no_left = ~np.uint64(0) if public < 0 else np.uint64(0)
        no_right = ~np.uint64(0) if shared < 0 else np.uint64(0)
        for i in range(len(output)):
            output[i] ^= (left[i] | no_left) & (right[i] | no_right)
