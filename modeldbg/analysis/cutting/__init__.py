"""Part or all of a model as a model of its own, with inputs, expected outputs and a script that checks them."""
