"""Bugs that fxlab has found in released passes. Each is a script in a folder of reports/findings/."""
