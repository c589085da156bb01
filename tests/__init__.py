"""A regular package, since some dependencies install a `tests` of their own, which would hide a namespace package."""
