"""Results as short text, with the answer first."""
