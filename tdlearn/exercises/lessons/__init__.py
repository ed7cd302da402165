"""One module of exercises per lesson: `l10_stack_and_cat` defines the ids that start with `10.`."""
