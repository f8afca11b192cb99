"""Value types, array conversion and input checks."""
