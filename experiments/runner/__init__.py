"""Tasks × methods × seeds: running the cells, and turning them into tables and figures."""
