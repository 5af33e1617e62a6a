"""The built-in constituency parser's head."""
