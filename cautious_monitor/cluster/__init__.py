"""The Ray back end: starting Ray, actors and pools."""
