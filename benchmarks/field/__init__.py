"""The field sweep: fxlab on every released pass of several projects."""
