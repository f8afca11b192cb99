"""The four model types, and their mapping to the core."""
