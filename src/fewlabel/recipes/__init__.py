"""From settings and data to a scored model: the plan, the learner, the baseline and the run folder."""
