from libc.stdint cimport INT32_MAX, int64_t

from tessera._engine.base.checked cimport floor_div, gcd
from tessera._engine.ops.extents cimport factor_of, last_factor, least_product, product_at
from tessera._engine.ops.graph cimport Formula, Graph, Node


cdef inline Formula lost() noexcept nogil:
    return Formula(0, 0, 0, 0)


cdef inline bint is_small(int64_t number) noexcept nogil:
    return -INT32_MAX <= number <= INT32_MAX


cdef Formula inner_formula(const Graph *graph, Formula it) noexcept nogil:
    """That of its product, if that is one derived extent. Otherwise it has no product."""
    if it.product == 0 or it.product >> 8:
        return lost()
    return graph.formulas[last_factor(it.product)]


cdef Formula written_out(Formula it, Formula inner) noexcept nogil:
    """Without the inner rounding, so never less."""
    return Formula(it.multiplier * inner.multiplier,
                   it.multiplier * inner.offset + it.offset * inner.divisor,
                   it.divisor * inner.divisor, inner.product)


cdef Formula reduced(const Graph *graph, Formula it) noexcept nogil:
    """In lowest terms, and with an inner formula written out wherever one division still does."""
    cdef Formula inner
    cdef int64_t common
    while it.divisor:
        common = gcd(it.multiplier, it.divisor)
        it = Formula(it.multiplier // common, floor_div(it.offset, common), it.divisor // common,
                     it.product)
        if not (is_small(it.multiplier) and is_small(it.offset) and is_small(it.divisor)):
            return lost()
        inner = inner_formula(graph, it)
        if inner.product == 0 or (it.multiplier != 1 and inner.divisor != 1):
            break
        it = written_out(it, inner)
    return it


cdef Formula size_formula(
    const Graph *graph, const Node *node, int axis, int64_t times
) noexcept nogil:
    cdef int64_t factor = times * factor_of(graph, node, axis)
    if node.products[axis]:
        return reduced(graph, Formula(factor, 0, 1, node.products[axis]))
    return reduced(graph, Formula(0, factor, 1, 0))


cdef Formula shifted(
    const Graph *graph, Formula formula, int64_t offset, int64_t divisor
) noexcept nogil:
    if not is_small(offset):
        return lost()
    formula.offset += offset * formula.divisor
    formula.divisor *= divisor
    return reduced(graph, formula)


cdef Formula formula_sum(const Graph *graph, Formula a, Formula b) noexcept nogil:
    if b.divisor != 1 or a.product == 0:
        a, b = b, a
    if b.divisor != 1 or b.product not in (0, a.product):
        return lost()
    a.multiplier += b.multiplier * a.divisor
    a.offset += b.offset * a.divisor
    return reduced(graph, a)


cdef bint axis_follows(
    const Graph *graph, const Node *node, int axis, Formula formula
) noexcept nogil:
    cdef Formula own = size_formula(graph, node, axis, 1)
    cdef int64_t least = formula.multiplier * least_product(graph, formula.product, 0)
    if formula.divisor == 0:
        return False
    if node.products[axis] == 0:
        return floor_div(least + formula.offset, formula.divisor) == node.shape[axis]
    return (own.multiplier == formula.multiplier and own.offset == formula.offset
            and own.divisor == formula.divisor and own.product == formula.product)


cdef bint holds_at(Formula a, Formula b, int64_t product) noexcept nogil:
    """`a <= b` as fractions. Whole parts come first, so that nothing overflows."""
    cdef int64_t a_top = a.multiplier * product + a.offset
    cdef int64_t b_top = b.multiplier * product + b.offset
    cdef int64_t a_whole = floor_div(a_top, a.divisor), b_whole = floor_div(b_top, b.divisor)
    if a_whole != b_whole:
        return a_whole < b_whole
    return (a_top - a_whole * a.divisor) * b.divisor <= (b_top - b_whole * b.divisor) * a.divisor


cdef bint never_exceeds(const Graph *graph, Formula a, Formula b) noexcept nogil:
    while a.product != b.product and inner_formula(graph, a).product:
        a = reduced(graph, written_out(a, inner_formula(graph, a)))
    if a.divisor == 0 or b.divisor == 0 or a.product != b.product:
        return False
    return (holds_at(a, b, least_product(graph, a.product, 0))
            and holds_at(a, b, product_at(a.product, graph.values)))
