"""Task sets of the package `verifiers`, which plays and scores them while our agent gives the replies."""
