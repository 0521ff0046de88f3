"""The providers' APIs, one to a file: how requests and replies are written and read. Nothing here is sent."""
