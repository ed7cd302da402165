"""Work out what the learner wrote at the point of a mistake, without running any of it."""
