"""Plan, compare, bench and tune."""
