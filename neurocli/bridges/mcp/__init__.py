"""`neuro mcp`: the operations of `api`, as tools of the Model Context Protocol."""
