"""tau2-bench, played and graded by its own package."""
