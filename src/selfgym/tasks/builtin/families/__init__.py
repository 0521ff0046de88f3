"""One module for each family. Its KINDS maps each function that drafts a task to a difficulty."""
