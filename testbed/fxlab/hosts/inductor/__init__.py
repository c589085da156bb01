"""Inductor's stages `pre-grad`, `joint` and `post-grad`, the `backward` graph of AOTAutograd, and their passes."""
