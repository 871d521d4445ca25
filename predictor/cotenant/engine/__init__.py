"""From costs to answers: the networks, the sharing formula and the intervals."""
