"""Setting two snapshots against each other: playing their pairs, and going on until there is a verdict."""
