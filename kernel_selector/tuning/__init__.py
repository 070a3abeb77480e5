"""Selection by measurement: the tuner, its stored results, and workload files."""
