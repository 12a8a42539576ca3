"""What crawls have learned about sites: a fold of the `memory` topic."""
