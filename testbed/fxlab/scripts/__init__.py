"""Writing a failure as a script that needs only torch and the pass."""
