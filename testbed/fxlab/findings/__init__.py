"""From a failure to a finding: shrinking it, telling it from others, and storing it."""
