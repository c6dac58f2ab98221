"""Every standard op, by family."""

from modeldbg.graph import Family

_MEMBERS: dict[Family, str] = {
    "conv": "conv deconv separable_conv separable_deconv",
    "matmul": "matmul linear",
    "pool": "box debox max_pool avg_pool rms_pool area_downsample avg_roi_pool max_roi_pool",
    "resize": "nearest_upsample nearest_downsample multilinear_upsample roi_resample avg_roi_align max_roi_align",
    "norm": """softmax batch_normalization l1_normalization l2_normalization local_response_normalization
        local_mean_normalization local_variance_normalization local_contrast_normalization""",
    "activation": "relu sigmoid tanh softabs softplus elu selu gelu silu prelu leaky_relu clamp",
    "elementwise": """add sub mul div pow exp log log2 sin cos tan sinh cosh asin acos atan asinh acosh atanh abs sign
        rcp neg sqr sqrt rsqr rsqrt min max lt gt le ge eq ne and or not floor ceil round select add_n desample""",
    "reduce": "sum_reduce mean_reduce max_reduce min_reduce any_reduce all_reduce moments",
    "movement": """reshape squeeze unsqueeze transpose concat split slice stack unstack tile pad gather copy copy_n
        sample""",
    "quantise": "cast linear_quantize min_max_linear_quantize zero_point_linear_quantize logarithmic_quantize",
    "selection": "argmax_reduce argmin_reduce argmax_pool max_pool_with_index",
    "state": "update",
    "constant": "constant",
}
FAMILIES: dict[str, Family] = {op: family for family, ops in _MEMBERS.items() for op in ops.split()}
