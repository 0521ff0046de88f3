"""The world Suppliers."""
