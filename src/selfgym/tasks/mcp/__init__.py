"""MCP servers as toolboxes, through the official SDK. Nothing here is imported until one is needed."""
