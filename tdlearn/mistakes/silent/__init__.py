"""Notice mistakes that raise nothing. Each detector module looks for one family."""
