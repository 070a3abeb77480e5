"""The Jinja OpenCL C templates: a folder per primitive, and `include/` for what they share."""
