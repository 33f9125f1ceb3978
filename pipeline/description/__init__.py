"""Text → a checked model whose layers remember their line."""
