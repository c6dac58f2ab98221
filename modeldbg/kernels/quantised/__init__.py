"""Integer arithmetic on quantised tensors, exact to the bit under each rounding rule that a runtime really uses."""
