"""The demo: a model of handwritten digits, what happens to its traffic, and the screen."""
