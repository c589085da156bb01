"""Inductor's stages: `pre-grad`, `joint` and `post-grad`, and the `backward` graph of AOTAutograd."""
