"""What kind of op each name is: its family, and the standard's definition."""

from onnx import defs

from modeldbg.graph import Family

MICROSOFT = "com.microsoft"

_STANDARD: dict[Family, str] = {
    "conv": "Conv ConvTranspose ConvInteger QLinearConv DeformConv CausalConvWithState",
    "matmul": "MatMul Gemm MatMulInteger QLinearMatMul Einsum Attention LinearAttention GroupedMatMul",
    "pool": "MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool MaxRoiPool",
    "resize": "Resize Upsample RoiAlign GridSample",
    "norm": """BatchNormalization InstanceNormalization LayerNormalization GroupNormalization RMSNormalization LRN
        LpNormalization MeanVarianceNormalization Softmax LogSoftmax""",
    "activation": """Relu LeakyRelu PRelu Sigmoid HardSigmoid HardSwish Swish Tanh Gelu Elu Selu Celu Mish Softplus
        Softsign ThresholdedRelu Shrink Clip SwiGLU GeGLU ScaledTanh ParametricSoftplus""",
    "elementwise": """Add Sub Mul Div Mod Pow Neg Abs Sign Reciprocal Sqrt Exp Expm1 Log Log1p Erf Floor Ceil Round
        Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Min Max Sum Mean Equal Less LessOrEqual Greater
        GreaterOrEqual And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift IsNaN IsInf
        RotaryEmbedding Affine ImageScaler Scale""",
    "reduce": """ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
        ReduceLogSumExp CumSum CumProd LogCumSumExp""",
    "movement": """Identity Dropout Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Gather GatherElements
        GatherND Scatter ScatterElements ScatterND TensorScatter Pad Tile Expand DepthToSpace SpaceToDepth Compress
        Where Trilu ReverseSequence CenterCropPad MaxUnpool Crop DynamicSlice SequenceAt SequenceConstruct
        SequenceInsert SequenceErase SplitToSequence ConcatFromSequence Optional OptionalGetElement""",
    "quantise": "QuantizeLinear DequantizeLinear DynamicQuantizeLinear DequantizePacked Cast CastLike BitCast",
    "recurrent": "LSTM GRU RNN",
    "selection": "ArgMax ArgMin TopK NonMaxSuppression Hardmax",
    "control": "If Loop Scan SequenceMap",
    "random": "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial",
    "constant": "Constant ConstantOfShape",
    "other": "Shape Size Range NonZero OneHot",
}
# ONNX Runtime's quantiser writes these beside the standard QLinear ops.
_MICROSOFT: dict[Family, str] = {
    "elementwise": "QLinearAdd QLinearMul",
    "activation": "QLinearSigmoid QLinearLeakyRelu",
    "pool": "QLinearAveragePool QLinearGlobalAveragePool",
    "matmul": "QGemm",
    "quantise": "QuantizeLinear DequantizeLinear QLinearConcat",
}
_FAMILIES = {
    (domain, op): family
    for domain, table in (("", _STANDARD), (MICROSOFT, _MICROSOFT))
    for family, ops in table.items()
    for op in ops.split()
}


def family_of(domain: str, op: str) -> Family:
    # The table comes first because the first look at the schemas takes a noticeable time.
    return _FAMILIES.get((domain, op)) or ("other" if defs.has(op, domain) else "custom")


def schema_of(op: str, opset: int, domain: str) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, domain)
    except defs.SchemaError:
        return None
