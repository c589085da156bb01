"""Do not read this folder if you work on fxlab's search: these bugs measure it on cases that it was not tuned on."""
