"""Instructions for one kind of task, which the model gets only when that task comes up."""
