"""Products and quotients of two computed tensors, whose bounds are the looser for it."""

from tessera._layers import Imprecise
from tessera._layers.rows.fixed import NARROW
from tessera._layers.values import Real, is_constant, is_integer, real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall

_BITS = 23  # of each operand, which the importer's matrix product keeps whole


def matmul(site: Site, call: OnnxCall) -> Real | None:
    """The operands and the result saturate where their bounds would leave them too few bits."""
    if any(is_constant(it) or is_integer(it) for it in call.given):
        return None
    if site.roles.has_attention and call.node.place in site.roles.raw:
        return None  # angles of positions, which are larger in a text longer than those measured
    terms = [passage.operand(site, call, index, _BITS) for index in range(2)]
    product = call.as_kind("MatMul", *(real(it.ints, it.scale) for it in terms))
    term = passage.settled(site.g, product, passage.magnitudes(site, call.node.place), most=NARROW)
    return real(term.ints, term.scale)


def magnifying(site: Site, call: OnnxCall) -> None:
    """A root, a logarithm or a quotient magnifies small errors, so its operands are `Floating`."""
    if call.careful or (call.node.kind == "Div" and is_constant(call.given[1])):
        return
    if any(isinstance(it, Real) and it.error for it in call.given):
        raise Imprecise("the float operators before it span more than fixed point can hold")
