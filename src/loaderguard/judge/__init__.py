"""A history in, findings and a verdict out. Nothing here looks at a process, a file or a clock."""
