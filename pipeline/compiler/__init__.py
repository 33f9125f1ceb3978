"""Graph → an ordered list of operators in one arena."""
