"""Slot numbers in the tables of TFLite's schema that are read through `Table`."""


class ModelSlot:
    VERSION, OPERATOR_CODES, SUBGRAPHS, DESCRIPTION, BUFFERS, _, METADATA, SIGNATURES = range(8)


class CodeSlot:
    OLD_BUILTIN, CUSTOM_NAME, VERSION, BUILTIN = range(4)


class GraphSlot:
    TENSORS, INPUTS, OUTPUTS, OPERATORS, NAME = range(5)


class TensorSlot:
    SHAPE, TYPE, BUFFER, NAME, QUANTISATION, VARIABLE, SPARSITY, SHAPE_SIGNATURE, HAS_RANK, _, EXTERNAL = range(11)


class QuantisationSlot:
    MIN, MAX, SCALE, ZERO_POINT, DETAILS_TYPE, DETAILS, AXIS = range(7)


class BlockwiseSlot:
    SCALES, ZERO_POINTS, BLOCK_SIZE = range(3)


class OperatorSlot:
    CODE, INPUTS, OUTPUTS, OPTIONS_TYPE, OPTIONS, CUSTOM_OPTIONS, _, _, INTERMEDIATES = range(9)
    CUSTOM_OFFSET, CUSTOM_SIZE, OPTIONS_2_TYPE, OPTIONS_2 = range(9, 13)


class BufferSlot:
    DATA, OFFSET, SIZE = range(3)


class SignatureSlot:
    INPUTS, OUTPUTS, NAME, _, SUBGRAPH = range(5)


class EntrySlot:
    """A signature's argument and its tensor, or a piece of metadata and its buffer."""

    NAME, INDEX = range(2)
