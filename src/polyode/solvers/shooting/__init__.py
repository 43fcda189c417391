"""Single shooting for many sets of constants at once: the cheap screen of a global search."""
