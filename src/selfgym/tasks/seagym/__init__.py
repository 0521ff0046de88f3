"""SEAGym's task index and experiment config."""
