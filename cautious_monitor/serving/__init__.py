"""The pipeline and the models at run time, on any back end."""
