"""Matrix products: a loader and an epilogue around one of several cores."""
