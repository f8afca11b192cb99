"""The conjugate core: multivariate regression with P inputs, for one model at a time."""
