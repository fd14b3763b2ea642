"""Float layers as the operators of docs/row-operators.md, with no sample of their inputs.

A front end holds each tensor as `fixed.Rows`, and calls these with its graph first:

    fixed        a tensor with its scale and its bounds, and sums of such tensors
    matrices     weights rotated and quantised
    dense        linear layers and embeddings
    norms        layer, RMS and L2 normalisation
    activations  GELU, SiLU and their kin, alone or as a gate
    attention    attention, and rotary positions
    balance      how a layer's input and its weights share out each channel's magnitude
    sums         float sums in a fixed order

Every scale comes from a bound that holds for all inputs, so no clamp changes a value. The
constants are the same on every host: they come from IEEE 754's basic operations in a fixed order.
"""
