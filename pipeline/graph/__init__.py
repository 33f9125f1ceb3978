"""Nodes over named values, and the rewrites that merge them."""
