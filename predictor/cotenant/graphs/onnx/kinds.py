"""ONNX operators that are alike, and the operator of the graph that each becomes."""

UNARY = {
    **{name: name.lower() for name in ("Relu", "Elu", "Gelu", "Mish", "Softplus", "Sigmoid", "Tanh")},
    **{
        name: name.lower() for name in ("HardSigmoid", "HardSwish", "Exp", "Log", "Sqrt", "Reciprocal", "Erf")
    },
    **{name: name.lower() for name in ("Sin", "Cos", "Abs", "Neg", "Softmax", "CumSum")},
    **dict.fromkeys(("Floor", "Ceil", "Round", "Sign"), "round"),
    **dict.fromkeys(("Selu", "Celu"), "elu"),
    **dict.fromkeys(("com.microsoft::FastGelu", "com.microsoft::BiasGelu"), "gelu"),
    **dict.fromkeys(("Swish", "com.microsoft::QuickGelu"), "silu"),
    "LeakyRelu": "leaky_relu",
    "ThresholdedRelu": "relu",
    "LogSoftmax": "log_softmax",
    "Trilu": "copy",
    "ReverseSequence": "copy",
}

COMPARISONS = frozenset(
    {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor", "Not", "IsNaN", "IsInf"}
)
BROADCASTING = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Pow", "Where")},
    **dict.fromkeys((*COMPARISONS, "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"), "compare"),
    **dict.fromkeys(("Sum", "Mean"), "add"),
    "Max": "maximum",
    "Min": "minimum",
    "Mod": "div",
}

REDUCTIONS = {
    **dict.fromkeys(("ReduceSum", "ReduceProd", "ReduceLogSum"), "sum"),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp"), "norm"),
    **dict.fromkeys(("ReduceMax", "ReduceMin"), "amax"),
    **dict.fromkeys(("ArgMax", "ArgMin"), "max"),
    "ReduceMean": "mean",
}

NORMS = {
    "BatchNormalization": "batch_norm",
    "InstanceNormalization": "instance_norm",
    "GroupNormalization": "group_norm",
    "LayerNormalization": "layer_norm",
    "RMSNormalization": "rms_norm",
    "SimplifiedLayerNormalization": "rms_norm",
}

POOLS = {"MaxPool": "max_pool", "AveragePool": "avg_pool", "LpPool": "avg_pool"}
GLOBAL_POOLS = {
    "GlobalMaxPool": "adaptive_max_pool",
    "GlobalAveragePool": "adaptive_avg_pool",
    "GlobalLpPool": "adaptive_avg_pool",
}
RECURRENT = {"LSTM": "lstm", "GRU": "gru", "RNN": "rnn"}
LOSSES = {"SoftmaxCrossEntropyLoss": "cross_entropy", "NegativeLogLikelihoodLoss": "nll_loss"}
GATHERS = frozenset({"Gather", "GatherElements", "GatherND"})
SCATTERS = frozenset({"Scatter", "ScatterElements", "ScatterND"})

RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
"""They keep the elements in order."""
CASTS = frozenset({"Cast", "CastLike"})
MAKERS = frozenset(
    {
        "ConstantOfShape",
        "Range",
        "EyeLike",
        "RandomNormal",
        "RandomUniform",
        "RandomNormalLike",
        "RandomUniformLike",
    }
)
"""They make a tensor from nothing."""
COUNTED = frozenset({"NonZero", "Unique", "Compress", "NonMaxSuppression"})
"""How many elements they give depends on the data."""
LOOPS = frozenset({"Loop", "Scan", "SequenceMap"})

# The rest that give the shape of their first input.
SHAPE_KEEPING = frozenset(
    {
        *("Identity", "Dropout", "Clip", "PRelu", "LRN", "LpNormalization", "MeanVarianceNormalization"),
        *("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Softsign", "Shrink"),
        *("Hardmax", "Bernoulli", "RotaryEmbedding", "QuantizeLinear", "DequantizeLinear"),
        *("EyeLike", "RandomNormalLike", "RandomUniformLike"),
    }
)
