"""Variational EM for the model x = s a + u of Laufer and Gannot (2019). Equation numbers are theirs."""
