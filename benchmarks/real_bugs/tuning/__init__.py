"""The bugs that may be read, and that fxlab may be improved against."""
