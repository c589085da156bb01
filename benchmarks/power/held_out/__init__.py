"""Passes that measure detection of unseen bugs. Don't read these while tuning the generator or the oracles."""
