"""The public functions and objects. Views are imported only when one is shown."""
